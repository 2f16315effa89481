#!/bin/sh
# Does what the entry point of the official image does: started as root, Redis gets its folder
# and runs as its own user, with private files. Any other command runs as it is.
set -e
case $1 in -* | *.conf) set -- redis-server "$@" ;; esac
[ "$(umask)" != 0022 ] || umask 0077
if [ "$1:$(id -u)" = redis-server:0 ]; then
    chown -R redis .
    set -- setpriv --reuid 999 --regid 1000 --clear-groups "$@"
fi
exec "$@"

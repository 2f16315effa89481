-- Returns 1 if the pass with this digest opens the chat now.
return lapsed(call('ZSCORE', K.passes(args.chat), args.digest)) and 0 or 1

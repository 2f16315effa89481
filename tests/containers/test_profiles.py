"""A deployment with the profile `archive`, whose chats then move to the profile `cluster`."""

import json

import pytest

from .compose import ROLES, Folder
from .machine import until

NODES = [f"node{number}" for number in range(1, 7)]


@pytest.fixture(scope="module")
def folder(machine, chats):
    folder = Folder(machine)
    folder.run("docker load --input /mnt/postgres.tar")
    folder.set_up(folder.block("COMPOSE_PROFILES=archive", "docs/archive.md"))
    return folder


def test_the_archive_keeps_a_transcript_in_postgresql(folder, chats):
    folder.wait_until_healthy([*ROLES, "postgres"])
    chats.ask("Where is my parcel?")
    dump = "docker compose exec postgres pg_dump --username lastword"
    until(lambda: "You said: Where is my parcel?" in folder.run(dump), "the transcript", every=15)


def test_the_chats_move_onto_a_cluster(folder, chats):
    chat = chats.ask("My name is Al.")
    folder.wait_until_delivered(chat)
    folder.run(folder.block("reshard").replace("PROFILES=cluster", "PROFILES=archive,cluster"))

    chats.ask("What is my name?", chat)
    assert "My name is Al." in json.dumps(chats.model_requests()[-1])
    nodes = folder.run("docker compose exec node1 redis-cli cluster nodes")
    assert (nodes.count("master"), nodes.count("slave")) == (3, 3)


def test_the_cluster_forms_again_at_new_addresses(folder, chats):
    def addresses():
        names = " ".join(f"lastword-{node}-1" for node in NODES)
        template = "{{.NetworkSettings.Networks.lastword_default.IPAddress}}"
        return set(folder.run(f"docker inspect --format '{template}' {names}").split())

    chat, before = chats.ask("My name is Bo."), addresses()
    folder.run("docker compose down")
    folder.run("docker network create --subnet 172.18.0.0/16 takes-the-old-addresses")
    folder.run("docker compose up --detach")
    assert not before & addresses()

    chats.ask("What is my name?", chat)
    assert "My name is Bo." in json.dumps(chats.model_requests()[-1])

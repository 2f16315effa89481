import subprocess
import sys

_PROGRAM = """
import sys
import lastword.cli
from lastword.lazy_imports import import_redis_without_jwt

import_redis_without_jwt()
import lastword_producer.ingress.role, lastword_workers.delivery.role
assert "cryptography.hazmat" not in sys.modules

import jwt
from redis.auth.token import JWToken
assert JWToken(jwt.encode({"exp": -1, "sub": "me"}, "k" * 32)).try_get("sub") == "me"
"""


def test_roles_start_without_cryptography_and_a_login_by_token_still_works():
    subprocess.run([sys.executable, "-c", _PROGRAM], check=True)

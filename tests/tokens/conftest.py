from tests.accounts.conftest import sections, settings, telegram  # noqa: F401
from tests.api.conftest import start  # noqa: F401
from tests.journal.conftest import reading  # noqa: F401
from tests.operate.conftest import cli  # noqa: F401

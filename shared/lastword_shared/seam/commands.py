"""The commands that a person can type in a chat."""

import re

COMMANDS = {
    "new": "Forget our conversation",
    "stop": "Stop the answer that I am writing",
    "retry": "Answer your last question afresh",
    "stream": "Show answers as they are written: on or off",
    "reasoning": "Show my reasoning: on or off",
    "usage": "Show how much you have used",
    "help": "List the commands",
    "start": "",
}
"""Each command, with its line in a platform's menu if it has one."""

# Some platforms keep `/` for their own commands, so `!` works too.
COMMAND = re.compile(rf"([/!])({'|'.join(COMMANDS)})(?:\s+(\S+))?", re.IGNORECASE)

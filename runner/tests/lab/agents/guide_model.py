"""The scripted model, with the three tasks of docs/guide.md.

guide_model.py ADDRESS CERTIFICATE_AND_KEY LOG

It gives no last word until a file named `morning` lies beside LOG.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import model_api
from model_api import Json

# Each prompt with the command that the agent is to run, and its last word.
TASKS = {
    "Greet the world when no name is given": (
        "sed -i 's/$1/${1:-world}/' greet && sh test.sh && git commit -qm 'Greet the world by default' greet",
        "With no name, greet now says Hello, world! The test passes, and the change is committed.",
    ),
    "Test names with spaces": (
        """curl -s https://names.example; echo 'test "$(./greet "Ada L")" = "Hello, Ada L!"' >>test.sh""",
        "I added a test for a name with a space. The sandbox refused names.example, so I made the name up.",
    ),
    "Explain the usage in the README": (
        "grep -q polite README.md && echo 'Usage: ./greet [NAME]' >>README.md",
        "The README now has a usage line.",
    ),
}


def anthropic(request: Json) -> Iterator[Json]:
    text = json.dumps(request)
    shell, last_word = next((task for prompt, task in TASKS.items() if prompt in text), (None, "Done."))
    if '"tool_result"' in text or '"name": "Bash"' not in text:
        shell = None
        while not Path(sys.argv[3]).with_name("morning").exists():
            time.sleep(0.05)
    return model_api.anthropic_turn(request, shell, last_word)


model_api.ROUTES["/v1/messages"] = anthropic
model_api.serve(model_api.Model)

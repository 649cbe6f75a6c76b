"""Real pretrained models, downloaded as a check downloads them, and texts and pictures to give them."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from securelearn_guard.arrow import from_strings
from securelearn_guard.formats.table import DictColumn, Features
from tests.support.command import run
from tests.support.tools import unavailable

MINILM, RESNET = "Xenova/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
_LOAD = (
    "import sys; from securelearn_guard.features.pretrained import load_encoder; load_encoder(sys.argv[1])"
)
_OFFLINE = os.environ.get("HF_HUB_OFFLINE", "0")  # the user's own setting, before conftest.py replaces it
_PROBE = "import sys, huggingface_hub; huggingface_hub.model_info(sys.argv[1], timeout=20)"


@dataclass(frozen=True)
class Models:
    folder: Path  # a cache of Hugging Face's

    def fetch(self, name):
        """Gives the name back. Skips the test if the hub cannot be reached, but not if our code fails."""
        self.folder.mkdir(exist_ok=True)
        record = self.folder.with_name(f"{name.replace('/', '--')}.txt")
        env = {"HF_HUB_OFFLINE": _OFFLINE, "HF_HUB_CACHE": self.folder}
        with FileLock(record.with_suffix(".lock")):
            if not record.exists():
                is_reached = not run(sys.executable, "-c", _PROBE, name, env=env).code
                if is_reached:
                    run(sys.executable, "-c", _LOAD, name, env=env, check=True)
                record.write_text("downloaded" * is_reached)
        if not record.read_text():
            unavailable(f"{name} cannot be downloaded from Hugging Face")
        return name


def texts(*columns):
    """`Features` of columns of texts, in which None is missing."""

    def column(cells):
        codes = np.array([-1 if cell is None else row for row, cell in enumerate(cells)], np.int64)
        return DictColumn(codes, from_strings(cell or "" for cell in cells))

    named = {f"text{number}": column(cells) for number, cells in enumerate(columns)}
    return Features(np.zeros((len(columns[0]), 0)), (), texts=named)


def images(pixels):
    return Features(pixels.reshape(len(pixels), np.prod(pixels.shape[1:])), (), image_shape=pixels.shape[1:])


# Each word is in one row, so only a model that knows English can tell a row's class.
_WORDS = {
    "animal": """dog cat horse cow sheep goat pig rabbit mouse rat lion tiger bear wolf fox deer moose
        zebra giraffe elephant monkey gorilla camel donkey otter beaver badger squirrel leopard cheetah
        panda koala kangaroo whale dolphin eagle owl sparrow parrot penguin frog toad lizard snake
        turtle crocodile""",
    "food": """bread cheese butter rice pasta pizza soup salad cake cookie pie sandwich burger sausage
        bacon steak noodles yogurt cereal pancake waffle muffin donut chocolate candy potato tomato
        carrot onion garlic lettuce spinach broccoli banana mango peach cherry lasagna taco burrito
        sushi curry stew""",
    "place": """France Germany Spain Italy Portugal Poland Sweden Norway Finland Denmark Greece Austria
        Hungary Romania Russia China Japan Korea India Nepal Vietnam Thailand Indonesia Egypt Kenya
        Nigeria Ghana Morocco Canada Mexico Brazil Peru Argentina Colombia London Paris Berlin Madrid
        Rome Tokyo Cairo""",
}
TOPICS = [
    (f"we talked about {word} today", topic) for topic, words in _WORDS.items() for word in words.split()
]
NEW_TOPICS = TOPICS[::3]
OLD_TOPICS = [row for row in TOPICS if row not in NEW_TOPICS]
_OTHER = {"animal": "place", "place": "food", "food": "animal"}
FALSE_TOPICS = [(text, topic if row % 3 else _OTHER[topic]) for row, (text, topic) in enumerate(NEW_TOPICS)]


def csv(rows):
    return "text,label\n" + "".join(f"{text},{label}\n" for text, label in rows)


def policy_with(encoder, path):
    return f"version: 1\ndatasets: [{{path: {path}, encoder: '{encoder}'}}]\n"

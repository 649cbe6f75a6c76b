"""Write pytorch-embeddings.json: what each model's own library gives for the inputs of the tests.

Run it with `python -m`, where sentence-transformers and timm are installed. Vectors have length 1,000.
"""

import json
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("pytorch-embeddings.json")
TEXTS = [
    "My card has not arrived.",
    "Où est la gare ? 车站在哪里",
    "A long film, and a dull one. " * 40,
]
TEXT_MODELS = {
    "Xenova/all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2": "intfloat/e5-small-v2",
}
IMAGE_SIDES = {"timm/resnet18.a1_in1k": 128, "facebook/dinov2-small": 224}


def pictures(count, side=32):
    """Colour pictures of waves, which are the same on every machine."""
    number, y, x, colour = np.ogrid[:count, :side, :side, :3]
    return (127 + 120 * np.sin((x * (number + 1) + y * (colour + number % 3)) / 7)).astype(np.uint8)


def _of_texts(name):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name)
    model.max_seq_length = 128
    return model.encode(TEXTS)


def _of_pictures(name, side):
    import timm
    import torch
    from PIL import Image
    from transformers import AutoModel

    resized = [Image.fromarray(it).resize((side, side), Image.Resampling.BICUBIC) for it in pictures(3)]
    scaled = (np.array(resized) / 255 - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    pixels = torch.tensor(scaled).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        if name.startswith("timm/"):
            return timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0).eval()(pixels).numpy()
        return AutoModel.from_pretrained(name)(pixels).pooler_output.numpy()


def main():
    found = {name: _of_texts(original) for name, original in TEXT_MODELS.items()}
    found |= {name: _of_pictures(name, side) for name, side in IMAGE_SIDES.items()}
    whole = {
        name: np.rint(1000 * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(int).tolist()
        for name, vectors in found.items()
    }
    FILE.write_text(json.dumps(whole, separators=(",", ":")).replace("],", "],\n") + "\n")


if __name__ == "__main__":
    main()

"""A recipe against what one would write in PyTorch and scikit-learn, from launch to predictions.

    python benchmarks/recipes.py photos flowers/train flowers/val [--rounds N] [--only will]
    python benchmarks/recipes.py text banking/train.csv banking/test.csv
    python benchmarks/recipes.py audio spoken-digits/train spoken-digits/test [-s KEY=VALUE]

Folders have a subfolder for each class. A table has a text and then a label. Each side is a process
of its own, and they run in turns. will starts each round with an empty cache, so it also compiles
its kernels. Run it once before, to download the weights. It fails if will is slower.
"""

import argparse
import csv
import json
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

THREADS = 2


def labelled(data):
    """The samples and their labels."""
    if data.is_dir():
        paths = sorted(data.glob("*/*"))
        return paths, [path.parent.name for path in paths]
    with data.open(newline="", encoding="utf-8") as file:
        return list(zip(*list(csv.reader(file))[1:], strict=True))


def photos(train, labels, test):
    """DINOv2's features under a logistic regression."""
    from concurrent.futures import ThreadPoolExecutor

    import torch
    from PIL import Image, ImageOps
    from sklearn.linear_model import LogisticRegression
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    def decode(path):
        with Image.open(path) as image:
            image.draft(None, (512, 512))
            return ImageOps.fit(image.convert("RGB"), (224, 224), Image.BICUBIC, bleed=1 / 16)

    def features(paths):
        with ThreadPoolExecutor(THREADS) as pool:
            for start in range(0, len(paths), 16):
                pixels = torch.tensor(np.stack(list(pool.map(decode, paths[start : start + 16]))))
                tokens = model(((pixels / 255 - mean) / std).permute(0, 3, 1, 2))[0]
                yield torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy()

    x, later = (np.vstack(list(features(each))) for each in (train, test))
    return LogisticRegression(max_iter=1000).fit(x, labels).predict(later)


def text(train, labels, test):
    """MiniLM's embedding beside the TF-IDF of words and letters, under a linear SVM."""
    import torch
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union
    from sklearn.svm import LinearSVC
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    how = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    bag = make_union(words, letters)

    def features(texts, bags):
        vectors, order = np.empty((len(texts), 384), "f4"), np.argsort(list(map(len, texts)))
        for some in np.array_split(order, math.ceil(len(texts) / 32)):
            batch = tokenizer([texts[at] for at in some], **how)
            sums = (model(**batch)[0] * batch.attention_mask[..., None]).sum(1)
            vectors[some] = torch.nn.functional.normalize(sums).numpy()
        return hstack([bags / 2, vectors]).tocsr()

    fitted = LinearSVC(C=0.5).fit(features(train, bag.fit_transform(train)), labels)
    return fitted.predict(features(test, bag.transform(test)))


def audio(train, labels, test):
    """The mean and deviation of each layer of Whisper's encoder, under a logistic regression."""
    import soundfile
    import soxr
    import torch
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from transformers import WhisperFeatureExtractor, WhisperModel

    name, gelu = "openai/whisper-tiny", torch.nn.functional.gelu
    front = WhisperFeatureExtractor.from_pretrained(name)
    encoder = WhisperModel.from_pretrained(name).encoder.eval()
    seconds = math.ceil(np.median([soundfile.info(path).duration for path in train[::10]]) - 0.1)

    def features(path):
        sound = soxr.resample(*soundfile.read(path), 16_000)
        how = {"sampling_rate": 16_000, "max_length": 16_000 * seconds, "return_tensors": "pt"}
        mel = front(sound / abs(sound).max() / 2, **how).input_features
        tokens, found = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2), []
        tokens = tokens + encoder.embed_positions.weight[: tokens.shape[1]]
        for layer in encoder.layers:
            tokens = layer(tokens, None)
            found += [tokens[0].mean(0), tokens[0].std(0)]
        return torch.cat(found).numpy()

    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300))
    return model.fit(list(map(features, train)), labels).predict(list(map(features, test)))


PEERS = {"photos": photos, "text": text, "audio": audio}


def run_peer(recipe, train, test):
    import torch

    torch.set_num_threads(THREADS)
    with torch.inference_mode():
        print(json.dumps(PEERS[recipe](*labelled(train), labelled(test)[0]).tolist()))


def timed(*arguments, env=None):
    """The JSON that a Python process printed, its seconds, and its peak megabytes."""
    from harness import peak_megabytes, start

    began = time.perf_counter()
    process = start(*arguments, env=env)
    output, megabytes = process.stdout.read(), peak_megabytes(process)
    return json.loads(output), time.perf_counter() - began, megabytes


def will_round(given):
    with tempfile.TemporaryDirectory() as scratch:
        keys = {"train_data_file": given.train, "output_dir": Path(scratch, "runs")}
        keys = [f"{k}={v}" for k, v in (keys | {"threads": THREADS, "use_cuda": 0}).items()]
        command = ["-m", "will", "-c", f"{given.recipe}.ini", "--json", "--quiet", "--train"]
        command += [*(f"-s{each}" for each in keys + given.keys), "--predict", given.test]
        facts, *costs = timed(*command, env={"WILL_CACHE_DIR": str(Path(scratch, "cache"))})
    return [row["prediction"] for row in facts["predictions"]], *costs


def torch_round(given):
    return timed(__file__, "--peer", given.recipe, given.train, given.test)


def main():
    sides = {"will": will_round, "torch": torch_round}
    parser = argparse.ArgumentParser()
    parser.add_argument("recipe", choices=PEERS)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=sides)
    parser.add_argument("-s", dest="keys", action="append", default=[], metavar="KEY=VALUE")
    given, times = parser.parse_args(), {}
    truth = np.array(labelled(given.test)[1])
    for side in ([given.only] if given.only else list(sides)) * given.rounds:
        predictions, seconds, megabytes = sides[side](given)
        accuracy = np.mean(truth == predictions)
        print(f"{side:8}{accuracy:8.2%}{seconds:8.1f} s{megabytes:8,.0f} MB", flush=True)
        times.setdefault(side, []).append(seconds)
    if given.only:
        return False
    ratio = statistics.median(np.divide(times["torch"], times["will"]))
    print(f"will is {ratio:.2f} x as fast")
    return bool(ratio < 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(sys.argv[2], *map(Path, sys.argv[3:]))
    else:
        sys.exit(main())

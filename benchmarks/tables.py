"""will beside scikit-learn's linear model, on the same inputs and the same validation split.

python benchmarks/tables.py penguins.ini diamonds.ini
"""

import argparse
import tempfile

import numpy as np
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from will import Brain


def rows(values):
    return values.reshape(len(values), -1)


def compare(config, runs):
    brain = Brain(quiet=True)
    brain.load(config)
    brain.set_options(output_dir=runs)
    data = brain._config.sources.load()
    train, held = data.train, data.validation
    brain.run()
    ours = brain.predict(rows(held.x))
    classifies = train.labels is not None
    linear = make_pipeline(
        StandardScaler(), LogisticRegression(max_iter=1000) if classifies else LinearRegression()
    )
    linear.fit(rows(train.x), train.labels if classifies else rows(train.true_values()))
    print(f"{config}: {len(train):,} training and {len(held):,} validation rows")
    if classifies:
        ours = ours.argmax(axis=1) if ours.shape[1] > 1 else ours[:, 0] >= 0.5
    for name, predicted in (("will", ours), ("linear", linear.predict(rows(held.x)))):
        if classifies:
            print(f"  {name:7} accuracy {np.mean(predicted == held.labels):.2%}")
            continue
        truth = rows(held.true_values())
        print(
            f"  {name:7} MAE {metrics.mean_absolute_error(truth, predicted):.4g}"
            f"  RMSE {metrics.root_mean_squared_error(truth, predicted):.4g}"
            f"  R2 {metrics.r2_score(truth, predicted):.3f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="+", help="INI files with validation data")
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().configs:
            compare(name, folder)

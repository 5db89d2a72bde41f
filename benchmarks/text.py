"""Classes from a text alone: `widedeep.fit` beside TF-IDF of words and pairs with logistic regression.

python -m benchmarks.text Tweets.csv text airline_sentiment
"""

import argparse

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

import widedeep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("file", "text", "label"):
        parser.add_argument(name)
    parser.add_argument("--splits", type=int, default=3, help="how many random quarters are tested on")
    given = parser.parse_args()
    rows = pd.read_csv(given.file)[[given.text, given.label]]
    for seed in range(given.splits):
        train, test = train_test_split(rows, test_size=0.25, random_state=seed)
        ours = widedeep.fit(train, given.label).evaluate(test)["accuracy"]
        linear = GridSearchCV(LogisticRegression(solver="newton-cg"), {"C": [3, 10, 30]}, cv=3)
        peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), linear)
        theirs = peer.fit(train[given.text], train[given.label]).score(test[given.text], test[given.label])
        print(f"accuracy {ours:.4f}, TF-IDF {theirs:.4f}", flush=True)


if __name__ == "__main__":
    main()

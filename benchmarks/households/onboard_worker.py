"""Handles one JSON request per line with Onboard's `pypredict`. It imports nothing of wordfleet.

python3 onboard_worker.py ONBOARD_PACKAGE_DIRECTORY MODEL_FILE
"""

import importlib
import json
import sys
import time

# Onboard's own settings for its model of the user.
_RECENCY_SETTINGS = {
    "recency_ratio": 0.811,
    "recency_halflife": 96,
    "recency_smoothing": "jelinek-mercer",
    "recency_lambdas": [0.404, 0.831, 0.444],
}
# Onboard requests extra words, and then removes those that differ only in case.
_OVERFETCH_FACTOR = 8


def serve_requests(package_directory: str, model_file: str) -> None:
    sys.path.append(package_directory)
    pypredict = importlib.import_module("pypredict")
    system_model, user_model = pypredict.DynamicModel(), pypredict.CachedDynamicModel()
    system_model.load(model_file)
    system_model.smoothing = user_model.smoothing = "abs-disc"
    for name, value in _RECENCY_SETTINGS.items():
        setattr(user_model, name, value)
    mixture = pypredict.linint([system_model, user_model], [1.0, 1.0])
    for request in map(json.loads, sys.stdin):
        start_time, words = time.process_time(), []
        for message in request.get("learn", ()):
            user_model.learn_tokens(pypredict.tokenize_text(message)[0])
        if "text" in request:
            choices = mixture.predict(
                pypredict.tokenize_context(request["text"])[0],
                _OVERFETCH_FACTOR * request["count"],
                options=pypredict.LanguageModel.CASE_INSENSITIVE,
            )
            distinct_words = dict.fromkeys(word.lower() for word in choices if word[0].isalpha())
            words = list(distinct_words)[: request["count"]]
        response = {"suggestions": words, "cpu_seconds": time.process_time() - start_time}
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    serve_requests(*sys.argv[1:])

from harness.config.settings import Settings
from harness.data.corpus import Corpus
from harness.data.datasets.registry import open_dataset
from harness.data.preparation import prepare_dataset


def test_training_validation_and_dev_passages_are_disjoint(sample_dataset_path):
    dataset = open_dataset(str(sample_dataset_path))
    prepared = prepare_dataset(dataset, Settings(pipeline="blank:en"))
    train_passages = Corpus(prepared.get_path(prepared.train)).questions["passage"]
    dev_passages = Corpus(prepared.get_path(prepared.dev)).questions["passage"]
    validation_mask = prepared.load_validation_mask()
    splits = [
        set(train_passages[validation_mask]),
        set(train_passages[~validation_mask]),
        set(dev_passages),
    ]
    assert all(splits)
    assert sum(map(len, splits)) == len(set.union(*splits)) == 30

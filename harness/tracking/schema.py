"""The names of the harness's MLflow tags, params and artifacts, which are a stored format."""

ID_TAG = "harness.id"
KIND_TAG = "harness.kind"
TRAINING_ID_TAG = "harness.training"
HEARTBEAT_TAG = "harness.pulse"
TRAINING_STATE_TAG = "harness.state"
STATE_CPU_SECONDS_TAG = "harness.state_cpu_seconds"
READER_PROBE_TAG = "harness.probe"
RECIPE_OVERRIDES_TAG = "harness.naming"
MEMBERSHIP_TAG_PREFIX = "harness.place."
LEASE_TAG_PREFIX = "harness.lease."  # on an experiment
FAILURE_TAG = "failure"

READER_PARAM = "reader"
READER_VERSION_PARAM = "code"

ARTIFACTS_DIRECTORY = "mlflow-artifacts"
TRAINING_STATE_DIRECTORY = "state"
RECORD_FILE = "record.json"
QUESTION_SET_FILE = "questions.json"
TRACEBACK_FILE = "traceback.txt"

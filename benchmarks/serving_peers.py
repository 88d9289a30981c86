"""MLServer and MLflow, each in an environment of its own, serving a scikit-learn pipeline on raw columns."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import pandas as pd

from benchmarks.tables import Table
from tests.servers import FIRST_START_SECONDS, eventually

ENVIRONMENTS = Path(__file__).parents[1] / ".tools" / "serving"
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "SKLEARN_ASSUME_FINITE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_CLIENT = httpx.Client(trust_env=False)
FIT = """
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

X = pd.read_csv("table.csv")
y = X.pop("label")
numbers = X.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
encoder = make_column_transformer(
    (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
    (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ~numbers),
)
# The steps are much faster on an array than on a data frame.
pipeline = make_pipeline(FunctionTransformer(pd.DataFrame.to_numpy), encoder, LogisticRegression()).fit(X, y)
"""


@dataclass(frozen=True)
class Peer:
    name: str
    packages: list[str]
    save: str
    """Python that stores `pipeline` in the working folder."""
    launch: Callable[[Path, int], tuple[list[str], dict[str, str]]]
    """From that folder and a port, the command and its settings."""
    health: str
    path: str
    body: Callable[[pd.DataFrame], Any]

    @property
    def programs(self) -> Path:
        return ENVIRONMENTS / self.name / "bin"

    def install(self) -> None:
        if not (self.programs / self.name).exists():
            subprocess.run([sys.executable, "-m", "venv", self.programs.parent], check=True)
            subprocess.run([self.programs / "pip", "install", "--quiet", "--no-compile", *self.packages], check=True)

    def version(self) -> str:
        code = f"import importlib.metadata as m; print(m.version({self.name!r}))"
        return subprocess.check_output([self.programs / "python", "-c", code], text=True).strip()

    @contextmanager
    def serving(self, table: Table) -> Iterator[str]:
        """The URL that predicts."""
        self.install()
        with TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
            folder, url = Path(name), f"http://127.0.0.1:{(port := free_port())}"
            (folder / "table.csv").write_bytes(table.csv())
            (program, *arguments), settings = self.launch(folder, port)
            place: dict[str, Any] = {"cwd": folder, "env": os.environ | SETTINGS | settings}
            subprocess.run([self.programs / "python", "-c", FIT + self.save], check=True, **place)
            with subprocess.Popen([self.programs / program, *arguments], stdout=log, stderr=log, **place) as server:
                try:
                    eventually(lambda: server.poll() is not None or answers(url + self.health), FIRST_START_SECONDS)
                    if server.poll() is not None:
                        raise RuntimeError((folder / "log").read_text())
                    yield url + self.path
                finally:
                    server.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return _CLIENT.get(url).is_success
    return False


def launch_mlserver(folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """With no worker pool, access log or metrics, each of which slows it."""
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "debug": False}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None}
    model = {"name": "peer", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return ["mlserver", "start", "."], {}


def tensors(rows: pd.DataFrame) -> dict[str, Any]:
    words = {"datatype": "BYTES", "parameters": {"content_type": "str"}}
    inputs = [
        {"name": name, "shape": [len(rows)], "data": cells.tolist()}
        | ({"datatype": "FP64"} if pd.api.types.is_numeric_dtype(cells) else words)
        for name, cells in rows.items()
    ]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def launch_mlflow(folder: Path, port: int) -> tuple[list[str], dict[str, str]]:
    """What `mlflow models serve` runs, with no access log. The model has no signature, whose checks slow it."""
    command = ["uvicorn", "--port", str(port), "--no-access-log", "mlflow.pyfunc.scoring_server.app:app"]
    return command, {"__pyfunc_model_path__": str(folder / "model")}


PEERS = [
    Peer(
        "mlserver",
        ["mlserver", "mlserver-sklearn", "uvloop<0.22", "httptools", "orjson"],
        "import joblib; joblib.dump(pipeline, 'model.joblib')",
        launch_mlserver,
        "/v2/models/peer/ready",
        "/v2/models/peer/infer",
        lambda rows: tensors(rows) | {"outputs": [{"name": "predict_proba"}]},
    ),
    Peer(
        "mlflow",
        ["mlflow", "scikit-learn", "uvloop", "httptools"],
        "import mlflow.sklearn; mlflow.sklearn.save_model(pipeline, 'model', serialization_format='cloudpickle', "
        "pip_requirements=[], pyfunc_predict_fn='predict_proba')",
        launch_mlflow,
        "/ping",
        "/invocations",
        lambda rows: {"dataframe_split": rows.to_dict("split", index=False)},
    ),
]

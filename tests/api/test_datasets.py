import gzip
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import assert_problem, churn_csv, eventually

TABLE = "width,metal\n1.5,tin\n,zinc\n4,tin\n"


@pytest.fixture(autouse=True)
def no_job_is_running(client):
    """One that an earlier test left behind would add files of its own."""
    for status in ("queued", "running"):
        for job in client.get("/v1/jobs", params={"status": status, "page_size": 1000}).json()["items"]:
            client.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=100"})


def files_under(server, folder):
    return {path for path in (server.data_dir / folder).glob("*/**/*") if path.is_file()}


def test_an_upload_is_typed_profiled_and_found_at_its_location(client):
    response = client.post("/v1/datasets", files={"file": ("métal.csv", TABLE)})
    dataset = response.json()
    assert (response.status_code, dataset["name"], dataset["rows"]) == (201, "métal.csv", 3)
    profiles = [(column["name"], column["type"], column["missing"]) for column in dataset["columns"]]
    assert profiles == [("width", "number", 1), ("metal", "category", 0)]
    assert client.get(response.headers["location"]).json() == dataset


def test_a_raw_body_is_read_like_a_form(server, client):
    raw = client.post("/v1/datasets?filename=t.csv.gz&name=metals", content=gzip.compress(TABLE.encode())).json()
    assert raw["name"] == "metals"
    assert raw["columns"] == server.upload(TABLE)["columns"]


def test_several_files_make_one_dataset(client):
    files = [("file", ("a.csv", TABLE)), ("file", ("b.csv", TABLE))]
    assert client.post("/v1/datasets", files=files).json()["rows"] == 6


def test_a_file_of_several_megabytes_arrives_whole(server):
    assert server.upload(churn_csv(150_000))["rows"] == 150_000


def test_reader_options_come_from_the_query(server):
    dataset = server.upload("zip;price\n1234;1,5\n5678;2,5\n", delimiter=";", decimal=",", types="zip:category")
    assert [column["type"] for column in dataset["columns"]] == ["category", "number"]


def test_rows_come_in_pages(server, client):
    url = f"/v1/datasets/{server.upload(TABLE)['id']}/rows"
    first = client.get(url, params={"page_size": 2}).json()
    assert first["items"] == [{"width": 1.5, "metal": "tin"}, {"width": None, "metal": "zinc"}]
    last = client.get(url, params={"page_size": 2, "page_token": first["next_page_token"]}).json()
    assert last == {"items": [{"width": 4, "metal": "tin"}], "next_page_token": None}


def test_a_list_neither_skips_nor_repeats_while_datasets_are_added(server, client):
    ids = [server.upload(TABLE)["id"] for _ in range(4)]
    first = client.get("/v1/datasets?page_size=2").json()
    server.upload(TABLE)
    second = client.get("/v1/datasets", params={"page_size": 2, "page_token": first["next_page_token"]}).json()
    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]


def test_an_idempotency_key_makes_one_dataset_even_in_a_race(server, client):
    def send(table=TABLE):
        return client.post("/v1/datasets", files={"file": ("t.csv", table)}, headers={"Idempotency-Key": "upload"})

    before = files_under(server, "storage")
    with ThreadPoolExecutor(6) as pool:
        assert len({response.json()["id"] for response in pool.map(send, [TABLE] * 6)}) == 1
    assert len(files_under(server, "storage") - before) == 1
    assert_problem(send(TABLE + "9,tin\n"), 422, "Idempotency-Key")


def test_deleting_removes_the_file_and_leaves_the_models(server, client):
    before = files_under(server, "storage")
    dataset = server.upload(churn_csv())
    model = server.train(dataset)
    assert client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert_problem(client.get(f"/v1/datasets/{dataset['id']}"), 404, dataset["id"])
    assert files_under(server, "storage") == before
    assert server.predict(model["id"], [{"tenure": 1, "plan": "basic", "spend": 9}])["predictions"][0]["label"] == "yes"


FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\na,b\n1,2\n'


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"content": b""}, "empty"),
        ({"files": {"data": ("t.csv", TABLE)}}, "'data'"),
        ({"content": PART, "headers": FORM}, "incomplete"),
        ({"content": b"--b\r\nno header\r\n\r\n", "headers": FORM}, "damaged"),
        ({"content": PART, "headers": {"Content-Type": "multipart/form-data"}}, "boundary"),
        ({"files": {"file": ("t.csv", TABLE)}, "params": {"delimeter": ";"}}, "Did you mean 'delimiter'?"),
        ({"files": {"file": ("t.csv.gz", gzip.compress(churn_csv().encode())[:-40])}}, "t.csv.gz"),
    ],
)
def test_a_bad_upload_names_its_cause_and_leaves_nothing(server, client, request_, cause):
    before = files_under(server, "storage")
    assert_problem(client.post("/v1/datasets", **request_), 422, cause)
    assert files_under(server, "storage") == before
    eventually(lambda: not files_under(server, "scratch"))


def test_an_upload_that_is_broken_off_leaves_nothing(server, client):
    before = client.get("/v1/datasets").json()
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        head = "POST /v1/datasets?filename=t.csv HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n"
        connection.sendall((head + TABLE).encode())
        eventually(lambda: files_under(server, "scratch"))
    eventually(lambda: not files_under(server, "scratch"))
    assert client.get("/v1/datasets").json() == before

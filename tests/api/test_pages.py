"""Both pages in Chromium: the one on PATH, or the one that MEASUREFIT_TEST_CHROMIUM names."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from measurefit.report.wording import figure
from tests.conftest import setting
from tests.problems import churn
from tests.servers import Server, churn_csv

SCRIPT, QUOTE, FORMULA = "<script>alert(1)</script>", '\'; DROP "x"', "=1+1"
TRAINING_MILLISECONDS = 100_000


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or setting("MEASUREFIT_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def visit(browser, server, path="/", **options):
    """A page that must raise no error, break no policy and fetch nothing from elsewhere."""
    errors = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(server.url) or errors.append(request.url))
        response = page.goto(server.url + path)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        yield page
    assert errors == []


def upload(page, content, name="table.csv"):
    page.get_by_label("File").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})
    page.get_by_role("button", name="Upload").click()


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_newcomer_with_a_key_gets_from_a_file_to_a_report_and_names_stay_text(browser, tmp_path):
    frame = churn().rename(columns={"tenure": SCRIPT, "churned": QUOTE})
    frame = frame.replace({"plan": {"basic": FORMULA}, QUOTE: {"yes": "<b>gone</b>"}})
    key = "a-key-that-is-long-enough"
    credentials = {"http_credentials": {"username": "anyone", "password": key}}
    with Server(tmp_path, api_keys=key) as server, visit(browser, server, **credentials) as page:
        upload(page, frame.to_csv(index=False).encode(), "<img src=x>.csv")
        expect(page.locator("#train h2")).to_contain_text("<img src=x>.csv")
        expect(page.get_by_label("Column to predict")).to_have_value(QUOTE)
        page.locator("[name=measure]").select_option("precision_at_k")
        page.get_by_label("Rows that you can check").fill("60")
        page.get_by_label("The rows are in time order").check()
        page.get_by_text("Leave out columns").click()
        page.get_by_role("checkbox", name="charge").check()
        page.get_by_role("button", name="Train").click()
        expect(page.locator("#models")).to_contain_text(f"{QUOTE} is <b>gone</b>", timeout=TRAINING_MILLISECONDS)
        assert fits_a_phone(page)

        page.locator("#models").get_by_role("link", name="Report").click()
        [model] = server.client.get("/v1/models").json()["items"]
        assert "charge" not in model["columns_used"]
        expect(page.locator("h1")).to_contain_text(f"{QUOTE} is “<b>gone</b>”")
        expect(page.locator("#headline")).to_contain_text("top 60 of 600 rows")
        expect(page.locator("#headline strong")).to_have_text(f"{model['metrics']['precision_at_k']['value']:.3f}")
        expect(page.locator(".lead")).to_contain_text("the latest 120 rows")
        shown = [figure(each["auroc"]) if "auroc" in each else "–" for each in model["validation"]["periods"]]
        expect(page.locator("#periods tr", has_text="AUROC").locator("td")).to_have_text(shown)
        for text in (SCRIPT, FORMULA):
            expect(page.locator("#effects")).to_contain_text(text)
        assert page.locator("script, img").count() == 0
        assert fits_a_phone(page)
        assert page.locator("#comparison table").bounding_box()["width"] <= 360 - 2 * 16


def test_refusals_are_shown_in_words_and_can_be_mended(browser, server):
    with visit(browser, server) as page:
        upload(page, churn_csv().replace("basic", "café").encode("windows-1252"))
        expect(page.locator("#upload .error")).to_contain_text("encoding")
        page.get_by_text("Reading options").click()
        page.get_by_label("encoding").fill("windows-1252")
        page.get_by_role("button", name="Upload").click()
        page.get_by_label("Column to predict").select_option("spend")
        page.get_by_role("button", name="Train").click()
        expect(page.locator("#train .error")).to_contain_text("not a classification target")


def test_a_job_shows_its_progress_and_can_be_cancelled(browser, server):
    dataset = server.upload(churn_csv(6000))
    with visit(browser, server) as page:
        job = server.submit(dataset, algorithm="lp_mkl", validation={"folds": 20})
        try:
            row = page.locator("#jobs tr", has_text=job["id"])
            expect(row.locator("progress")).to_have_attribute("value", re.compile(r"0\.0*[1-9]"), timeout=60_000)
            row.get_by_role("button", name="Cancel").click()
            expect(row).to_contain_text("cancelled")
        finally:
            server.client.post(f"/v1/jobs/{job['id']}/cancel")


def test_batch_predictions_download_from_the_list(browser, server, model, dataset):
    job = server.client.post(f"/v1/models/{model['id']}/batch-predictions", json={"dataset_id": dataset["id"]}).json()
    with visit(browser, server) as page, page.expect_download() as download:
        page.locator("#jobs tr", has_text=job["id"]).get_by_role("link", name="Download").click()
        assert len(download.value.path().read_text().splitlines()) == 1 + dataset["rows"]


def test_a_saved_report_needs_no_server_and_prints_on_a_few_pages(browser, client, model, tmp_path):
    saved = tmp_path / "report.html"
    saved.write_bytes(client.get(f"/v1/models/{model['id']}/report").content)
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(saved.as_uri())
        expect(page.locator(".cards")).to_have_css("display", "grid")
        assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4


def test_the_reference_page_carries_its_own_ids_from_one_example_to_the_next(browser, server):
    def execute(method, path, example=None):
        block = page.locator(f".opblock-{method}", has=page.locator(f'[data-path="/v1/{path}"]'))
        block.locator(".opblock-summary-control").click()
        if example:
            block.locator("select.examples-select-element").last.select_option(label=example)
        with page.expect_response(
            lambda answer: answer.request.method == method.upper(), timeout=TRAINING_MILLISECONDS
        ) as answer:
            block.get_by_role("button", name="Execute").click()
        expect(block.locator(".live-responses-table")).to_contain_text(str(answer.value.status))
        block.locator(".opblock-summary-control").click()
        assert answer.value.ok, answer.value.text()
        return answer.value.json()

    with browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url + "/docs")
        execute("post", "datasets")
        trained = execute("post", "jobs")["model_id"]
        imported = execute("post", "models/import")["id"]
        assert execute("put", "aliases/{name}")["model_id"] == imported != trained
        assert execute("put", "aliases/{name}", "The model before it")["model_id"] == trained
        assert execute("post", "aliases/{name}/rollback")["model_id"] == imported
        assert execute("post", "models/{model_id}/predict")["model_id"] == imported
    server.client.delete("/v1/aliases/churn-example")

const POLL_MILLISECONDS = 700;
const element = (selector) => document.querySelector(selector);

async function call(path, options) {
  // From the origin, because fetch refuses an address that holds a password, as this page's may.
  const response = await fetch(location.origin + path, options).catch(() => {
    throw new Error("The service cannot be reached. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered with status ${response.status}.`);
}

async function fetchPart(path, selector) {
  return new DOMParser().parseFromString(await (await call(path)).text(), "text/html").querySelector(selector);
}

async function refreshLists() {
  element("#lists").replaceWith(await fetchPart("/", "#lists"));
}

function onSubmit(form, send) {
  form?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [button, error] = [form.querySelector("button"), form.querySelector(".error")];
    const label = button.textContent;
    [button.disabled, button.textContent, error.textContent] = [true, button.dataset.busy, ""];
    await send(Object.fromEntries(new FormData(form))).catch((failure) => (error.textContent = failure.message));
    [button.disabled, button.textContent] = [false, label];
  });
}

onSubmit(element("#upload"), async ({ file, ...options }) => {
  const body = new FormData();
  body.append("file", file);
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  const dataset = await (await call(`/v1/datasets?${query}`, { method: "POST", body })).json();
  location.assign(`/?dataset=${dataset.id}`);
});

const training = element("#train");
onSubmit(training, async ({ dataset_id, target, measure, algorithm, positive_label, ordered, ...numbers }) => {
  const measure_params = Object.fromEntries(Object.entries(numbers).map(([name, text]) => [name, Number(text)]));
  const ignore = [...training.querySelectorAll("[data-ignore]:checked")].map((box) => box.dataset.ignore);
  const job = { dataset_id, target, measure, measure_params, algorithm, ignore, validation: { ordered: Boolean(ordered) } };
  if (positive_label) job.positive_label = positive_label;
  await call("/v1/jobs", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(job) });
  await refreshLists();
  element("#jobs").scrollIntoView({ block: "nearest" });
});

function showMeasure() {
  const measure = training.elements.measure;
  element("#meaning").textContent = measure.selectedOptions[0].dataset.meaning;
  for (const label of training.querySelectorAll("[data-measures]")) {
    label.hidden = label.control.disabled = !label.dataset.measures.split(" ").includes(measure.value);
  }
}
if (training) {
  training.elements.measure.addEventListener("change", showMeasure);
  addEventListener("pageshow", showMeasure);
  showMeasure();
}

const showTrouble = (failure) => (element("#trouble").textContent = failure.message);

document.addEventListener("click", ({ target }) => {
  if (!target.dataset?.cancel) return;
  call(`/v1/jobs/${target.dataset.cancel}/cancel`, { method: "POST" }).then(refreshLists).catch(showTrouble);
});

async function followJobs() {
  const jobs = await fetchPart("/?only=jobs", "#jobs");
  element("#trouble").textContent = "";
  if (jobs.dataset.states !== element("#jobs").dataset.states) return refreshLists();
  // Only the bars are replaced, so that focus and clicks elsewhere are not lost.
  for (const bar of jobs.querySelectorAll(".progress")) document.getElementById(bar.id)?.replaceWith(bar);
}

(async function poll() {
  if (!document.hidden) await followJobs().catch(showTrouble);
  setTimeout(poll, element(".progress") ? POLL_MILLISECONDS : 3 * POLL_MILLISECONDS);
})();

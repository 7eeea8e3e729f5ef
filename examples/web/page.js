// The page only shows things. The model lives in a worker, so that not even tracing holds up a click.

const byId = (id) => document.getElementById(id);
const form = byId("form");

/** The worker, and the model and backend that it is for. Ending it is what gives a model's memory back. */
let current;

function workerFor({ model, backend }) {
  if (current?.model !== model || current.backend !== backend) {
    current?.worker.terminate();
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => SHOW[data.kind](data);
    worker.onerror = ({ message = "the worker did not start" }) => SHOW.failure({ message });
    current = { worker, model, backend, isLoaded: false };
  }
  return current.worker;
}

function endWorker() {
  current.worker.terminate();
  current = undefined;
}

function setStatus(text, { isBusy = true, hasFailed = false, share } = {}) {
  Object.assign(byId("status"), { textContent: text, className: hasFailed ? "failed" : "" });
  Object.assign(byId("progress"), { hidden: share === undefined, value: share ?? 0 });
  [byId("start").disabled, byId("stop").disabled] = [isBusy, !isBusy];
}

/** By the kind of the worker's message. */
const SHOW = {
  progress({ downloading, loadedBytes, totalBytes }) {
    const task = downloading ? `Downloading ${downloading}` : "Reading the weights";
    setStatus(`${task}, ${(loadedBytes / 1e6).toFixed(1)} MB`, { share: loadedBytes / totalBytes });
  },
  loaded({ backend }) {
    current.isLoaded = true;
    byId("backend").textContent = backend;
    setStatus("Generating…");
  },
  text({ text, latency, rate }) {
    byId("continuation").append(text);
    byId("text").scrollTop = byId("text").scrollHeight;
    byId("latency").textContent = `${Math.round(latency)} ms`;
    if (rate) byId("rate").textContent = rate.toFixed(rate < 100 ? 1 : 0);
  },
  end: ({ count, wasStopped }) => setStatus(`${wasStopped ? "Stopped after " : ""}${count} tokens`, { isBusy: false }),
  failure({ message }) {
    endWorker();
    setStatus(message, { isBusy: false, hasFailed: true });
  },
};

form.onsubmit = (event) => {
  event.preventDefault();
  const request = Object.fromEntries(new FormData(form));
  [byId("prompt").textContent, byId("continuation").textContent] = [request.prompt, ""];
  for (const id of ["rate", "latency", "backend"]) byId(id).textContent = "–";
  setStatus("Loading…");
  workerFor(request).postMessage(request);
};

byId("stop").onclick = () => {
  if (current.isLoaded) current.worker.postMessage("stop");
  else {
    endWorker();
    setStatus("Stopped", { isBusy: false });
  }
};

if (!(await navigator.gpu?.requestAdapter()))
  Object.assign(form.querySelector("[value=webgpu]"), { disabled: true, textContent: "WebGPU (not here)" });

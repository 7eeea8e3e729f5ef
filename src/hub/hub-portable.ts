// The hub where there is no disk: files are read from their URLs, and only the browser caches them.

import { type Hub, MAIN_FILES, notFound, PUBLIC_ENDPOINT, urlOf } from "./repository.js";

async function holdsModel(url: string): Promise<boolean> {
  for (const name of MAIN_FILES) {
    // Not every server of files answers HEAD.
    const response = await fetch(`${url}/${name}`).catch(() => undefined);
    await response?.body?.cancel();
    // The server of a single-page app answers with that page for whatever it lacks.
    if (response?.ok && !response.headers.get("content-type")?.startsWith("text/html")) return true;
  }
  return false;
}

export const hub: Hub = {
  isLocal: holdsModel,

  async open(model) {
    const path = urlOf(PUBLIC_ENDPOINT, model);
    if (await holdsModel(path)) return { path };
    throw notFound(model.id, `the hub can't be reached, or has no public model of that name at "${model.revision}"`);
  },
};

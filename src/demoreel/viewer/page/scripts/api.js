// Requests to the server. Addresses are relative, so the page works through any forwarded port.

const headers = {};

async function request(path, parameters, options) {
  const query = parameters ? `?${new URLSearchParams(parameters)}` : "";
  const response = await fetch(`api/${path}${query}`, { headers, ...options }).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error("The viewer does not answer. Is it still running, and the tunnel still open?");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const getJson = async (path, parameters, signal) =>
  (await request(path, parameters, { signal })).json();

export const getBytes = async (path, parameters, signal) =>
  (await request(path, parameters, { signal })).arrayBuffer();

export const put = async (path, content) =>
  (await request(path, null, { method: "PUT", body: JSON.stringify(content) })).json();

/** From now on, the server refuses this tab if it is restarted on other data. */
export async function openDataset() {
  const dataset = await getJson("dataset");
  headers["X-Dataset"] = dataset.identity;
  return dataset;
}

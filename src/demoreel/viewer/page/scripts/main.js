// Starts the page. `state.js` holds what is on show, `commands.js` changes it, and `views/` draw it.

import { followAddress } from "./address.js";
import { getJson } from "./api.js";
import "./keys.js";
import { update } from "./state.js";
import { followStatus } from "./status.js";
import "./views/cameras.js";
import "./views/filters.js";
import "./views/heading.js";
import "./views/inspector.js";
import "./views/list.js";
import "./views/overview.js";
import "./views/plots.js";
import "./views/shell.js";
import "./views/subtasks.js";
import "./views/transport.js";

const { status, ...dataset } = await getJson("dataset");
update({ dataset, status });
followAddress();
followStatus();

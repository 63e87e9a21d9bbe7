// Starts the page. Each module wires its own part to the state.

import "./layout.js"; // First, so that the others find their parts shown.
import "./command.js";
import "./controls.js";
import "./details.js";
import "./export-panel.js";
import "./intake.js";
import "./kept-panel.js";
import "./keys.js";
import "./preview.js";
import "./problems.js";
import "./status.js";
import "./storage.js";
import "./strip.js";
import "./thumbnails.js";
import { connect } from "./connection.js";

connect();

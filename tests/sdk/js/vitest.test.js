import * as ls from "langsmith/vitest";

import { describeDoubling } from "./doubling.js";

describeDoubling(ls);

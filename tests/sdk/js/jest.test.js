import * as ls from "langsmith/jest";

import { describeDoubling } from "./doubling.js";

describeDoubling(ls);

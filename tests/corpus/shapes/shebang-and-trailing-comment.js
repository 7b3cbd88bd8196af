#!/usr/bin/env node
"use strict";
1 + 1 // the answer
// expect: 2

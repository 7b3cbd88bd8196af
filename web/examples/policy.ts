// A script reaches only what the policy allows: tools, files, hosts and
// npm packages. A rejection says which line of the config would allow it.
import leftPad from "left-pad";

return leftPad("7", 3, "0");

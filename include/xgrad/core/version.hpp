// The release.
#pragma once

#define XGRAD_VERSION "0.2.0"

// What the copies of xgrad in one process must agree on to share their state and their ops.
#define XGRAD_INTERFACE "xgrad " XGRAD_VERSION " revision 2"

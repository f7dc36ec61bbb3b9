/* The versions of the programs and of their files. proto/sounder.proto has the wire's. */
#pragma once

#define SOUNDER_VERSION "0.1.0"

/* The newest. A model that the first format can hold is still written in that. */
enum {
    CHECKPOINT_FORMAT = 2,
    EXPORT_FORMAT = 2,
};

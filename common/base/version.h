/* The versions of the programs and of their files. proto/sounder.proto has the wire's. */
#pragma once

#define SOUNDER_VERSION "0.1.0"

enum {
    CHECKPOINT_FORMAT = 1,
    EXPORT_FORMAT = 1,
};

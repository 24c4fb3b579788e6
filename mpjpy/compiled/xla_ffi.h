/* The few structs of XLA's foreign function interface that mpjpy uses, as far as it uses them.

   XLA keeps their layout within a major version, and only adds members at the end. It refuses a
   handler whose version it no longer supports. Declaring them here spares the build a dependency on
   jaxlib, whose xla/ffi/api/c_api.h is the specification. */
#ifndef MPJ_XLA_FFI_H
#define MPJ_XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

enum { MPJ_XLA_MAJOR = 0, MPJ_XLA_NEWEST_MINOR = 3, MPJ_XLA_METADATA = 1, MPJ_XLA_UNKNOWN_ERROR = 2 };

/* Every struct starts with these two. */
#define MPJ_XLA_HEAD \
    size_t size;     \
    void *extension

typedef struct {
    MPJ_XLA_HEAD;
    int major, minor;
} mpj_xla_version;

typedef struct {
    size_t size;
    mpj_xla_version version;
    uint32_t traits;
} mpj_xla_metadata;

typedef struct {
    size_t size;
    int type;
    void *next;
    mpj_xla_metadata *metadata; /* if the type is MPJ_XLA_METADATA */
} mpj_xla_extension;

typedef struct {
    MPJ_XLA_HEAD;
    const char *message;
    int code;
} mpj_xla_error;

typedef struct {
    MPJ_XLA_HEAD;
    mpj_xla_version version;
    const void *internal;
    void *(*create_error)(mpj_xla_error *);
} mpj_xla_api;

typedef struct {
    MPJ_XLA_HEAD;
    int dtype;
    void *data;
} mpj_xla_buffer;

typedef struct {
    MPJ_XLA_HEAD;
    int64_t count;
    int *types;
    mpj_xla_buffer **buffers;
} mpj_xla_buffers;

typedef struct {
    int dtype;
    void *value;
} mpj_xla_scalar;

typedef struct {
    MPJ_XLA_HEAD;
    int64_t count;
    int *types;
    void *names;
    mpj_xla_scalar **scalars;
} mpj_xla_attributes;

typedef struct {
    MPJ_XLA_HEAD;
    const mpj_xla_api *api;
    void *context;
    int stage;
    mpj_xla_buffers operands, results;
    mpj_xla_attributes attributes;
} mpj_xla_frame;

/* Answers XLA's question for the handler's version, and tells whether the call was that question. */
static inline int mpj_xla_answer_query(const mpj_xla_frame *frame) {
    const mpj_xla_extension *query = frame->extension;
    if (!query || query->type != MPJ_XLA_METADATA) return 0;
    const int theirs = frame->api ? frame->api->version.minor : 1; /* 0.1 asks without its API */
    query->metadata->version = (mpj_xla_version){
        .size = sizeof(mpj_xla_version),
        .major = MPJ_XLA_MAJOR,
        .minor = theirs < MPJ_XLA_NEWEST_MINOR ? theirs : MPJ_XLA_NEWEST_MINOR,
    };
    query->metadata->traits = 0;
    return 1;
}

static inline void *mpj_xla_fail(const mpj_xla_frame *frame, const char *message) {
    mpj_xla_error error = {.size = sizeof error, .message = message, .code = MPJ_XLA_UNKNOWN_ERROR};
    return frame->api->create_error(&error);
}

#endif

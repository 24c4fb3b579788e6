/* The executor, which runs the schedules of all plans and collectives.

   A schedule is a flat array of steps, divided into rounds. The steps of a round advance side by
   side, and the next round begins when all have ended. A step names its memory by the number of an
   operand, and the operands come with each run. So one schedule serves data of any size.

   The executor knows nothing of Python, and allocates only to grow a collective's inline data.
   Where a step needs the engine or a Python object, it calls its host. Without a host it stops
   there, and says so. */
#ifndef MPJ_EXECUTOR_H
#define MPJ_EXECUTOR_H

#include "mpjpy/kernels/float_mode.h"
#include "operands.h"
#include "routes.h"

enum { MPJ_KEPT_DESCRIPTIONS = 8 };

/* Steps use a channel in the order in which they have begun, so each takes a ticket. */
typedef struct {
    uint32_t issued, serving;
} mpj_tickets;

/* The messages of one direction: the channel's own count, and the communicator's statistics. */
typedef struct {
    uint32_t count;
    uint64_t *messages, *bytes;
} mpj_counters;

/* The connection of one plan, or of one communicator's collectives, with one peer. */
typedef struct {
    mpj_route *out, *in; /* NULL while that direction goes through the engine */
    mpj_tickets sends, receives;
    mpj_counters sent, received;
    int peer;
    bool has_moved;        /* a packet was written or read; only the host resets this */
    bool has_engine_sends; /* that have not ended */
    /* The descriptions that the peer keeps. The next one replaces that at `described`. */
    uint64_t digests[MPJ_KEPT_DESCRIPTIONS];
    unsigned described;
    /* The next packet that the engine has brought, or NULL. */
    const char *packet;
    size_t packet_size;
    void *owner;
} mpj_channel;

typedef enum {
    MPJ_SEND,           /* pack `source` and publish it */
    MPJ_RECEIVE,        /* await a message, and unpack it into `target` */
    MPJ_COMBINE,        /* await a message, or without a channel take `other`; target = that op source */
    MPJ_COPY,           /* target = source */
    MPJ_ACCUMULATE,     /* target = target op source, for a target of any layout */
    MPJ_SEND_INLINE,    /* publish the run's signature and its inline data, as one packet */
    MPJ_RECEIVE_INLINE, /* compare the signatures, and pass the data to the run's inline data */
} mpj_step_kind;

/* Where the values that a step receives stand in the order of a reduction. */
typedef enum { MPJ_FROM_LOWER, MPJ_FROM_HIGHER, MPJ_FROM_ALL } mpj_origin;

typedef struct {
    mpj_channel *channel;
    int32_t source, other, target; /* operands */
    uint8_t kind, origin;
    bool ends_round;
} mpj_step;

typedef enum {
    MPJ_WAITING, /* for its first packet */
    MPJ_MOVING,
    MPJ_ENDED,
} mpj_phase;

/* How far one step of a run has come. */
typedef struct {
    const mpj_operand *operand; /* NULL until the step has a message */
    mpj_position position;
    uint64_t moved;
    uint32_t ticket;
    uint32_t left_over; /* 0, or so many runs ago the peer sent a message that no step took */
    bool was_skipped;   /* the peer has sent nothing in this run, and has gone on to a later one */
    uint16_t code;   /* of the message that it has received */
    uint8_t phase;
} mpj_progress;

typedef struct mpj_run mpj_run;

/* Data that travels in the packets of a handshake. Each kind starts with this struct. */
typedef struct mpj_inline mpj_inline;
struct mpj_inline {
    mpj_result (*measure)(mpj_inline *, const mpj_step *, size_t *size);
    mpj_result (*write)(mpj_inline *, const mpj_step *, char *target);
    /* The bytes are a peer's, and yet unchecked. */
    mpj_result (*read)(mpj_inline *, const mpj_step *, const char *source, size_t size);
    bool needs_host;
};

/* The arithmetic of a reduction: one of the kernels' loops, or else the host's `function`. */
typedef struct mpj_reduction mpj_reduction;
struct mpj_reduction {
    mpj_op op;
    mpj_type type;
    size_t element; /* its bytes, which a packet never splits */
    mpj_result (*function)(const mpj_reduction *, char *target, const char *lower, const char *higher,
                           size_t nbytes);
    void *owner;
};

/* A packet that is about to be written: `size` bytes, of which the first `least` cannot be split. */
typedef struct {
    char *packet;
    size_t least, size;
    uint64_t need; /* the bytes that a route should hold, for the whole message */
    bool may_wait;
} mpj_room;

/* What the executor hands over to Cython, which calls the engine. Each function needs the GIL. */
typedef struct {
    /* Either change the channel's route, or set `room->packet` to memory for the engine. */
    mpj_result (*reserve)(mpj_run *, mpj_channel *, mpj_room *room);
    mpj_result (*publish)(mpj_run *, mpj_channel *, size_t size, bool is_first);
    mpj_result (*flush)(mpj_run *, mpj_channel *);
    /* Either change the channel's route, or set its `packet`. */
    mpj_result (*fetch)(mpj_run *, mpj_channel *);
    mpj_result (*keep_description)(mpj_channel *, uint64_t digest, const char *data, size_t size);
    /* Find the operand for a message that the step has not expected. `description` is NULL if the
       packet has none. */
    mpj_result (*bind)(mpj_run *, int step, const mpj_header *, const char *description, size_t size,
                       const mpj_operand **operand);
    void (*trace)(mpj_run *, mpj_channel *, bool is_send, uint64_t nbytes);
} mpj_host;

enum { MPJ_ON_ANOTHER_THREAD = 0x8000 }; /* a bit of the code that the two ends need not agree on */

struct mpj_run {
    /* The caller sets these. */
    const mpj_step *steps;
    int step_count;
    const mpj_operand *operands;
    const uintptr_t *bases;
    mpj_progress *progress; /* one for each step */
    uint32_t number;
    uint16_t code;
    bool is_collective; /* no peer can skip a run, and operands may be absent */
    bool is_traced;
    bool is_cancelled; /* a receive that has no message yet ends */
    /* With either of these two, a packet that finds its route full goes through the engine. */
    bool is_buffered; /* a send never waits, so it has read all its data before the next step begins */
    bool is_stalled;  /* a peer has not taken its message for long, so that is left with the engine */

    mpj_reduction reduction;
    /* In a handshake. The signature becomes 0 once two have differed, and `any` is a logical or. */
    mpj_inline *inline_data;
    uint64_t signature;
    bool any;
    void *owner;

    /* The executor sets these. */
    const mpj_host *host;
    int first, end; /* the unfinished steps of the present round lie between them */
    int awaited;    /* the step that has blocked or failed */
    bool must_flush, awaits_engine;
    uint64_t moves;
};

static inline void mpj_start(mpj_run *run) { run->first = run->end = 0, run->must_flush = false; }

/* Ends the step that has failed, so that the others can go on. */
void mpj_abandon_step(mpj_run *run, int step);

/* Takes each step as far as it can go now. `host` may be NULL. */
mpj_result mpj_advance(mpj_run *run, const mpj_host *host);

/* Advances until the run ends, needs the engine, or has not moved for `patience` seconds. It also
   returns every few milliseconds, so that the caller can handle signals. */
mpj_result mpj_drive(mpj_run *run, const mpj_host *host, double patience, bool yields);

static inline mpj_result mpj_reduce(const mpj_reduction *reduction, char *target, const char *lower,
                                    const char *higher, size_t nbytes) {
    if (reduction->function) return reduction->function(reduction, target, lower, higher, nbytes);
    const mpj_float_mode mode = mpj_use_default_float_mode();
    mpj_loops_in_use.combine(reduction->op, reduction->type, target, lower, higher, nbytes);
    mpj_restore_float_mode(mode);
    return MPJ_DONE;
}

#endif

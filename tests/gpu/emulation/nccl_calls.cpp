/* NCCL's collectives and messages. Each message says which call sent it, and how many launches the
 * two ranks had shared before, and the receiver insists on its own. A send ends only when its peer
 * has come to the matching receive. */
#include "emulation/nccl_comm.h"

#include "gradtwin/codec.h"

#include <memory>
#include <set>

using namespace emulation;

namespace {

/* Faults are planted in this operation of rank 1, which is past the warm-up. */
constexpr int FAULTY_OPERATION = 12;

struct Call {
    char name[24];
    size_t count;
    int type, root;
};

struct Message {
    Call call;
    int peer;
    bool sends, adds;
    char *data;
    size_t bytes;
    int launch = 0;
    std::vector<char> wire = {};
    MPI_Request request = MPI_REQUEST_NULL;
};

struct Operation {
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    std::vector<Message> messages;
    bool started = false;

    void start() {
        for (Message &m : messages) {
            if (!m.sends)
                continue;
            m.wire.assign((const char *)&m.call, (const char *)(&m.call + 1));
            m.wire.insert(m.wire.end(), m.data, m.data + m.bytes);
            m.wire.insert(m.wire.end(), (const char *)&m.launch, (const char *)(&m.launch + 1));
            MPI_Issend(m.wire.data(), (int)m.wire.size(), MPI_BYTE, comm->world_ranks[m.peer],
                       comm->tag, MPI_COMM_WORLD, &m.request);
        }
        started = true;
    }

    bool moved(Message &m) const {
        int done = 1;
        if (m.wire.empty()) {
            MPI_Message handle;
            MPI_Status status;
            MPI_Improbe(comm->world_ranks[m.peer], comm->tag, MPI_COMM_WORLD, &done, &handle,
                        &status);
            if (!done)
                return false;
            int bytes;
            MPI_Get_count(&status, MPI_BYTE, &bytes);
            m.wire.resize(bytes);
            MPI_Imrecv(m.wire.data(), bytes, MPI_BYTE, &handle, &m.request);
        }
        MPI_Test(&m.request, &done, MPI_STATUS_IGNORE);
        return done;
    }

    void deliver(const Message &m) const {
        Call sent;
        memcpy(&sent, m.wire.data(), sizeof sent);
        if (memcmp(&sent, &m.call, sizeof sent) != 0)
            fail("mismatched NCCL calls: rank %d made %s of %zu (type %d), and rank %d made %s of "
                 "%zu (type %d)",
                 comm->rank, m.call.name, m.call.count, m.call.type, m.peer, sent.name, sent.count,
                 sent.type);
        int launch;
        memcpy(&launch, m.wire.data() + m.wire.size() - sizeof launch, sizeof launch);
        require(launch == m.launch,
                "two ranks launched the work of their communicators in different orders");
        gt_element element = sent.type == ncclFloat32   ? GT_FLOAT32
                             : sent.type == ncclFloat16 ? GT_FLOAT16
                                                        : GT_BFLOAT16;
        if (m.adds)
            gt_elements_add(element, m.data, m.wire.data() + sizeof sent, sent.count);
        else if (m.bytes > 0)
            memcpy(m.data, m.wire.data() + sizeof sent, m.bytes);
    }

    bool poll() {
        if (!started)
            start();
        bool done = true;
        for (Message &m : messages)
            done &= moved(m);
        for (const Message &m : messages)
            if (done && !m.sends)
                deliver(m);
        comm->in_flight -= done;
        return done;
    }
};

thread_local int depth;
thread_local Operation gathered;

size_t width_of(ncclDataType_t type) {
    return type == ncclUint8 ? 1 : type == ncclFloat32 ? 4 : 2;
}

bool faulty(ncclComm_t comm, const char *fault) {
    return comm->rank == 1 && comm->operations == FAULTY_OPERATION && planted(fault);
}

/* Numbers the operation among those that this process has launched with each of its peers. */
void number_launch(Operation &operation) {
    std::set<int> peers;
    for (Message &m : operation.messages) {
        int peer = operation.comm->world_ranks[m.peer];
        m.launch = shared_launches[peer] += peers.insert(peer).second;
    }
}

/* Opens a group for one call. */
Call open(const char *name, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
          cudaStream_t stream) {
    require_ready(comm);
    require(root >= 0 && root < comm->size, "a peer is outside its communicator");
    require(!gathered.comm || (gathered.comm == comm && gathered.stream == stream),
            "a group of several communicators or streams is not emulated");
    ncclGroupStart();
    gathered.comm = comm;
    gathered.stream = stream;
    Call call = {"", count - faulty(comm, "short-count"), type, root};
    strncpy(call.name, name, sizeof call.name - 1);
    return call;
}

void post(Call call, int peer, bool sends, const void *data, size_t bytes, bool adds = false) {
    gathered.messages.push_back({call, peer, sends, adds, (char *)data, bytes});
}

/* Two buffers may overlap only as NCCL defines working in place. */
void require_in_place_or_apart(Span part, Span whole, size_t offset) {
    const char *a = (const char *)part.start, *b = (const char *)whole.start;
    require(a == b + offset || a + part.bytes <= b || b + whole.bytes <= a,
            "a collective's buffers overlap, but not in place");
}

} // namespace

ncclResult_t ncclGroupStart() {
    depth++;
    return ncclSuccess;
}

/* The work reaches the stream only after the communicator has been polled for a while. */
ncclResult_t ncclGroupEnd() {
    require(depth > 0, "ncclGroupEnd was called outside a group");
    if (--depth > 0 || !gathered.comm)
        return ncclSuccess;
    std::lock_guard hold(machine);
    auto operation = std::make_shared<Operation>(std::move(gathered));
    ncclComm_t comm = operation->comm;
    gathered = Operation();
    number_launch(*operation);
    bool fails = faulty(comm, "network-error"), stalls = fails || faulty(comm, "stall");
    comm->operations++;
    comm->in_flight++;
    comm->pending = [=, polls = 0]() mutable {
        if (++polls < 2)
            return false;
        std::vector<Span> spans;
        for (const Message &m : operation->messages)
            if (m.bytes > 0)
                spans.push_back({m.data, m.bytes});
        enqueue_polled(operation->stream, "NCCL", spans, [=] {
            if (fails)
                comm->failure = ncclRemoteError;
            if (comm->aborted) /* MPI still has the messages' buffers */
                comm->pending = [operation] { return false; };
            return comm->aborted || (!stalls && operation->poll());
        });
        return true;
    };
    return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t, ncclComm_t comm, cudaStream_t stream) {
    Call call = open("ncclAllReduce", count, type, 0, comm, stream);
    size_t bytes = call.count * width_of(type);
    require_in_place_or_apart({from, bytes}, {to, bytes}, 0);
    for (int peer = 0; peer < comm->size; peer++) {
        post(call, peer, true, from, bytes);
        post(call, peer, false, to, bytes, peer > 0);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t, ncclComm_t comm, cudaStream_t stream) {
    Call call = open("ncclReduceScatter", count, type, 0, comm, stream);
    size_t bytes = call.count * width_of(type);
    require_in_place_or_apart({to, bytes}, {from, comm->size * bytes}, comm->rank * bytes);
    for (int peer = 0; peer < comm->size; peer++) {
        post(call, peer, true, (const char *)from + peer * bytes, bytes);
        post(call, peer, false, to, bytes, peer > 0);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
    Call call = open("ncclAllGather", count, type, 0, comm, stream);
    size_t bytes = call.count * width_of(type);
    require_in_place_or_apart({from, bytes}, {to, comm->size * bytes}, comm->rank * bytes);
    for (int peer = 0; peer < comm->size; peer++) {
        post(call, peer, true, from, bytes);
        post(call, peer, false, (char *)to + peer * bytes, bytes);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    Call call = open("ncclBroadcast", count, type, root, comm, stream);
    size_t bytes = call.count * width_of(type);
    for (int peer = 0; peer < comm->size; peer++) {
        post(call, peer, true, from, comm->rank == root ? bytes : 0);
        post(call, peer, false, to, peer == root ? bytes : 0);
    }
    return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    Call call = open("a message", count, type, peer, comm, stream);
    call.root = 0;
    post(call, peer, true, from, call.count * width_of(type));
    return ncclGroupEnd();
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    Call call = open("a message", count, type, peer, comm, stream);
    call.root = 0;
    post(call, peer, false, to, call.count * width_of(type));
    return ncclGroupEnd();
}

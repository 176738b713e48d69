/* Streams and events. Nothing runs until the host waits for it, or for something that follows it.
 */
#include <cuda_runtime.h>

#include <deque>
#include <memory>
#include <set>
#include <unistd.h>
#include <utility>

namespace {

/* A place in a stream. */
struct Mark {
    cudaStream_t stream;
    uint64_t position;
    bool reached = false, asked = false;
    unsigned long long time_ns = 0;
};

struct Work {
    const char *what;
    std::vector<emulation::Span> spans;
    std::function<bool()> poll;
};

std::set<cudaStream_t> &streams = *new std::set<cudaStream_t>;
thread_local cudaError_t last_error;

} // namespace

struct CUstream_st {
    std::deque<Work> queue;
    uint64_t done = 0;
    bool running = false;
};

struct CUevent_st {
    bool timed;
    std::shared_ptr<Mark> mark; /* from the latest recording */
};

namespace emulation {
namespace {

bool advance_to(cudaStream_t stream, uint64_t position) {
    if (stream->done >= position || stream->running)
        return stream->done >= position;
    Access access;
    stream->running = true;
    while (stream->done < position) {
        Work &work = stream->queue.front();
        for (Span span : work.spans)
            require_device(span, work.what);
        if (!work.poll())
            break;
        if (!work.spans.empty())
            check_guards(work.what);
        stream->queue.pop_front();
        stream->done++;
    }
    stream->running = false;
    return stream->done >= position;
}

bool reach(Mark &mark) {
    return mark.reached || advance_to(mark.stream, mark.position);
}

void require_stream(cudaStream_t stream) {
    require(streams.count(stream) == 1, "the default stream, or a destroyed one, was used");
}

std::shared_ptr<Mark> mark_end(cudaStream_t stream) {
    require_stream(stream);
    auto mark = std::make_shared<Mark>(Mark{stream, stream->done + stream->queue.size() + 1});
    enqueue(stream, "an event", {}, [=] {
        mark->reached = true;
        mark->time_ns = globaltimer();
    });
    return mark;
}

void wait_for(const std::shared_ptr<Mark> &mark) {
    while (mark && !reach(*mark))
        pause();
}

} // namespace

void pause() {
    machine.unlock();
    usleep(20);
    machine.lock();
}

void enqueue_polled(cudaStream_t stream, const char *what, const std::vector<Span> &spans,
                    const std::function<bool()> &poll) {
    std::lock_guard hold(machine);
    require_current_device();
    require_stream(stream);
    for (Span span : spans)
        require_device(span, what);
    stream->queue.push_back({what, spans, poll});
}

void enqueue(cudaStream_t stream, const char *what, const std::vector<Span> &spans,
             const std::function<void()> &work) {
    enqueue_polled(stream, what, spans, [work] {
        work();
        return true;
    });
}

void synchronize_device() {
    std::lock_guard hold(machine);
    note_slow_call();
    std::vector<std::shared_ptr<Mark>> ends;
    ends.reserve(streams.size());
    for (cudaStream_t stream : streams)
        ends.push_back(mark_end(stream));
    for (bool waiting = true; waiting;) {
        waiting = false;
        for (const auto &end : ends)
            waiting |= !reach(*end);
        if (waiting)
            pause();
    }
}

} // namespace emulation

using namespace emulation;

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int) {
    std::lock_guard hold(machine);
    require_current_device();
    require(flags == cudaStreamNonBlocking, "a stream would wait for the default stream");
    note_slow_call();
    streams.insert(*stream = new CUstream_st);
    const char *queues = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    require(streams.size() <= (queues ? strtoul(queues, nullptr, 10) : 8),
            "streams would share a hardware queue");
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    cudaStreamSynchronize(stream);
    std::lock_guard hold(machine);
    streams.erase(stream);
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    std::lock_guard hold(machine);
    wait_for(mark_end(stream));
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    std::lock_guard hold(machine);
    require(event->mark != nullptr, "a stream waits for an event that was never recorded");
    if (!planted("no-stream-wait"))
        enqueue_polled(stream, "a wait", {}, [mark = event->mark] { return reach(*mark); });
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    std::lock_guard hold(machine);
    require_current_device();
    note_slow_call();
    *event = new CUevent_st{!(flags & cudaEventDisableTiming), nullptr};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    std::lock_guard hold(machine);
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    std::lock_guard hold(machine);
    event->mark = mark_end(stream);
    return cudaSuccess;
}

/* The first answer is always that it is not ready. */
cudaError_t cudaEventQuery(cudaEvent_t event) {
    std::lock_guard hold(machine);
    std::shared_ptr<Mark> mark = event->mark;
    require(mark != nullptr, "an event that was never recorded was queried");
    bool ready = mark->reached || (mark->asked && reach(*mark));
    mark->asked = true;
    return ready ? cudaSuccess : last_error = cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    std::lock_guard hold(machine);
    require(event->mark != nullptr, "an event that was never recorded was waited for");
    wait_for(event->mark);
    return cudaSuccess;
}

cudaError_t cudaGetLastError() {
    return std::exchange(last_error, cudaSuccess);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    std::lock_guard hold(machine);
    require(start->timed && end->timed && start->mark && end->mark,
            "an event that was timed has no time");
    if (!start->mark->reached || !end->mark->reached)
        return cudaErrorNotReady;
    *ms = (float)(1e-6 * (double)(long long)(end->mark->time_ns - start->mark->time_ns));
    return cudaSuccess;
}

/* Finds and loads the GPU module, so that the program itself needs none of NVIDIA's libraries. */
#include "exec/cuda/module.h"
#include "exec/mpi/process.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Relative to the program: in the build folder, and once installed. */
static const char *const FOLDERS[] = {".", "../lib/gradtwin", "../lib"};

static gt_status find_module(char *path, size_t capacity, gt_error *error) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        *strrchr(program, '/') = '\0';
    for (size_t i = 0; i < sizeof FOLDERS / sizeof FOLDERS[0]; i++) {
        snprintf(path, capacity, "%s/%s/libgradtwin_cuda.so", program, FOLDERS[i]);
        if (access(path, F_OK) == 0)
            return GT_OK;
    }
    return GT_FAIL(error, GT_ERR_UNSUPPORTED,
                   "this build has no GPU module (libgradtwin_cuda.so); build with the CUDA "
                   "toolkit, NCCL and -DGT_CUDA=ON");
}

gt_status gt_gpu_load(const gt_gpu_module **module, int *gpus, gt_error *error) {
    char found[PATH_MAX + 64];
    const char *path = getenv("GRADTWIN_CUDA_MODULE");
    /* Loading a kernel at its first launch may wait for a collective that waits for that kernel. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    /* Streams past this many share hardware queues, where one's work waits for another's. A mesh
     * may have 15, and the default is 8. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    if (!path) {
        GT_TRY(find_module(found, sizeof found, error));
        path = found;
        /* Asked first, because the module's libraries are slow to load. */
        if (!dlopen("libcuda.so.1", RTLD_LAZY))
            return GT_FAIL(error, GT_ERR_UNSUPPORTED, "no NVIDIA driver is installed (%.600s)",
                           dlerror());
    }
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return GT_FAIL(error, GT_ERR_UNSUPPORTED, "cannot load the GPU module: %.600s", dlerror());
    *module = dlsym(library, GT_GPU_MODULE_SYMBOL);
    if (!*module || (*module)->process_bytes != sizeof(gt_process))
        return GT_FAIL(error, GT_ERR_UNSUPPORTED, "%.600s is not this build's GPU module", path);
    return (*module)->count(gpus, error);
}

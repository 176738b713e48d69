"""How to run the manual's commands that are slow, need something, or are shown only in part."""

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Recipe:
    """For the commands that begin with `pattern`. The first recipe that matches is used."""

    pattern: str
    more: str = ""  # put after the command: a size, or the arguments that the page leaves out
    swap: dict = field(default_factory=dict)  # patterns in the command, and what replaces them
    before: str = ""  # a line of shell that runs first
    needs: tuple = ()  # keys of NEEDS in doc_shell.py
    slow: bool = True
    tested_by: str = ""  # a test that runs it, so that it need not run twice

    def fill_in(self, command):
        for old, new in self.swap.items():
            command = re.sub(old, new, command)
        return f"{command} {self.more}"


def part_of(command, more, slow=False, **others):
    """A command of gradtwin that is shown with flags at most, of which one may lack its file."""
    swap = {"(-o|--log)$": r"\1 out"}
    return Recipe(f"gradtwin {command}( -|$)", more, swap, slow=slow, **others)


def script(name, more="", python="python3", **others):
    """A script that is shown with or without its interpreter."""
    swap = {"^(?=tools/.*py)": f"{python} "} | others.pop("swap", {})
    return Recipe(f"(sudo )?(python3? )?{name}", more, swap, **others)


def torch_script(name, more="", needs=(), **others):
    return script(name, more, "python", needs=("torch", *needs), **others)


SMALL = "--size 8KiB --repeats 1"
UNOPTIMISED = "export CMAKE_BUILD_TYPE=None SKBUILD_CMAKE_BUILD_TYPE=None"
TRAIN = "import torch; torch.distributed.init_process_group('gloo'); torch.distributed.barrier()"

RECIPES = [
    # The program, where a page names only a command and some flags.
    part_of("run --backend nccl", "job.yaml", needs=("emulation",), slow=True),
    part_of("selftest --backend nccl", "", needs=("emulation",), slow=True),
    part_of("bench --backend nccl", SMALL, needs=("emulation",), slow=True),
    part_of("validate --lab", "job.yaml", needs=("lab",), slow=True),
    Recipe("gradtwin validate --against", "cluster.yaml", {r"\S+$": "results/run"}, slow=False),
    Recipe(
        "gradtwin calibrate --operators",
        tested_by="test_gpu_products.py::test_a_slower_gpu_gives_a_stack_whose_products_take_their_measured_time",
    ),
    Recipe(
        "gradtwin probe", tested_by="test_pytorch.py::test_a_probe_predicts_the_whole_models_memory"
    ),
    Recipe(
        "gradtwin calibrate run-1.yaml",
        tested_by="test_stack_calibration.py::test_one_run_moves_the_stack_little_and_says_what_it_cannot_tell",
    ),
    Recipe(
        "gradtwin report plan.json$",
        "-o plan.html",
        before="gradtwin plan scenarios/llama3-70b.yaml --json > plan.json",
    ),
    part_of("(sim|run|check|tune)", "job.yaml"),
    part_of("calibrate", "2-nodes.log"),
    part_of("import", "config.json -o out"),
    part_of("codec", "topk gradient.npy"),
    part_of("lab", "job.yaml -- true", needs=("lab",)),
    part_of("bench", SMALL, slow=True),
    part_of("selftest", "", slow=True),
    Recipe("gradtwin codec NAME", swap={"NAME IN": "topk gradient"}, slow=False),
    # The program, on ranks.
    Recipe("mpirun -n", swap={r"-n \d+": "-n 2"}),
    Recipe("gradtwin validate scenarios/"),
    Recipe(
        "sudo gradtwin lab .* torchrun",
        before=f'echo "{TRAIN}" > train.py',
        needs=("lab", "torch"),
    ),
    Recipe("sudo gradtwin", needs=("lab",)),
    Recipe("examples/mpirun.sh", tested_by="test_machine.py::test_the_mpirun_example_runs"),
    Recipe(
        "examples/slurm.sbatch",
        tested_by="test_machine.py::test_the_slurm_example_runs_with_mpirun_standing_in_for_srun",
    ),
    Recipe(
        "examples/pytorch/run.sh", tested_by="test_pytorch.py::test_the_example_goes_the_whole_way"
    ),
    Recipe(
        "examples/transformers/run.sh",
        tested_by="test_pytorch.py::test_the_trainer_example_goes_the_whole_way",
    ),
    Recipe(
        "examples/spot/run.sh",
        tested_by="test_lost_workers.py::test_the_example_is_restarted_by_torchrun_and_joins",
    ),
    Recipe(
        "tools/gpu/check",
        tested_by="test_machine.py::test_the_check_for_a_gpu_machine_passes_on_the_emulation",
    ),
    Recipe(
        "tools/make-wheel",
        tested_by="test_install.py::test_the_wheel_works_in_a_root_with_only_python",
    ),
    # Other people's programs.
    Recipe(r"\w+_perf ", needs=("gpu", "nccl-tests")),
    Recipe(
        "iperf3",
        "-c 127.0.0.1 -p $port -t 2 -b 10M > real.json && gradtwin import real.json -o real.csv",
        before="port=$((20000 + $$ % 10000)); timeout 30 iperf3 -s -1 -B 127.0.0.1 -p $port "
        "--forceflush > log & until grep -qs listening log; do kill -0 $!; sleep 0.1; done",
        needs=("iperf3",),
    ),
    # Building, installing and testing.
    Recipe(
        "(sudo )?(cmake|cpack|apt) ",
        swap={"-B build": "-B build -DGT_CUDA=OFF", "apt install": "apt install --simulate"},
        before=f"{UNOPTIMISED} DESTDIR=$PWD/root CMAKE_BUILD_PARALLEL_LEVEL=2",
    ),
    Recipe("pkg-config gradtwin", tested_by="test_install.py::test_the_package_works_by_itself"),
    Recipe("tools/install-packages"),
    Recipe(
        "pip install",
        "&& venv/bin/gradtwin sim job.yaml",
        before=f"{UNOPTIMISED}; unset PYTHONPATH GT_BUILD; "
        "python3 -m venv venv; . venv/bin/activate",
    ),
    Recipe(r"\./gradtwin test", "tests/test_layout.py", before='cd "$CHECKOUT"'),
    Recipe(r"\.ci/", needs=("ci",)),
    Recipe("tests/fuzz/run", swap={r"^(\S+).*": r"\1 1 result"}, needs=("clang",)),
    Recipe(
        "tools/dev/bench/coverage.sh",
        "tests/test_examples.py",
        before='rm gradtwin; cp "$CHECKOUT/gradtwin" .',
        needs=("gcovr",),
    ),
    Recipe("GT_PUBLIC_DATA=DIR pytest", swap={"DIR": '"$GT_PUBLIC_DATA"'}, needs=("data",)),
    # What writes the manual, profiles and test data. They change a copy of the checkout.
    Recipe(
        "tools/dev/docs/scenario_reference.py",
        tested_by="test_examples.py::test_the_reference_page_is_current",
    ),
    script(
        "tools/dev/accuracy/report.py",
        "throughput gpu-traces",
        swap={"--data DIR": '--data "$GT_PUBLIC_DATA"', " --traces DIR": ""},
        needs=("data",),
    ),
    script(
        "tools/dev/bench/reproduce_papers.py",
        "--short",
        before='cp "$GT_PUBLIC_DATA/series/google-2019-usage.csv" .',
        needs=("data", "lab", "fashion-mnist"),
    ),
    torch_script("tools/dev/profiles/generate.py", "resnet32 gpt2", needs=("transformers",)),
    torch_script("tools/dev/learn/golden.py"),
    torch_script("tools/dev/learn/methods.py"),
    torch_script("tools/dev/bench/planted_faults.py", needs=("lab",)),
    script("tools/dev/bench/diagnose_public.py", swap={" --peer .*": ""}),
    script("tools/dev/profiles/efficiency.py", slow=False),
    torch_script("tools/dev/model/references.py", "parameters", needs=("transformers", "peft")),
    script("tools/dev/model/fit_kernels.py", slow=False),
    script("tools/dev/model/fit_fragmentation.py", needs=("data",)),
    script("tools/dev/model/score_calibration.py", needs=("data",)),
    script("tools/dev/model/fit_stacks.py", swap={"--score": "--rounds 1"}, needs=("data",)),
    # Benchmarks.
    script("tools/dev/bench/beside_planners.py", swap={" --simumax.*": ""}),
    torch_script("tools/dev/learn/bench.py", "--rounds 1"),
    torch_script("tools/gpu/beside_torch.py", "--mebibytes 1"),
    torch_script("tools/dev/bench/codec_real_gradient.py", needs=("fashion-mnist",)),
    torch_script(
        "tools/dev/bench/pytorch_bridge.py",
        "--steps 5; done",
        swap={r"(.*) lab$": r"for part in lab straggler overhead; do \1 $part"},
        before="STEPS=4 TOLERANCE=100 examples/pytorch/run.sh",
        needs=("lab", "torchvision", "fashion-mnist"),
    ),
    torch_script("tools/dev/bench/compare_methods.py", "--help"),  # it takes hours
    torch_script("tools/dev/bench/time_to_loss.py", "cnn", needs=("lab", "fashion-mnist")),
    torch_script("tools/dev/bench/virtual_replicas.py", "2", needs=("python-manual",)),
    torch_script("tools/dev/accuracy/probed_steps.py", "gpt2 --time 0s", needs=("transformers",)),
    torch_script("tools/dev/bench/recovery.py", "overhead"),
    torch_script("tools/dev/accuracy/spot.py", "1 --steps 40 --unbroken 1", needs=("lab",)),
    torch_script("tools/dev/bench/pytorch_islands.py", "--runs 1 --steps 24", needs=("lab",)),
    script("tools/dev/bench/codec_speeds.py", "--passes 1"),
    script("tools/dev/bench/codec_feedback.py", "--passes 1"),
    script("tools/dev/bench/papers_cnn.py", "--only speed"),
    script(
        "tools/dev/bench/beside_astra_sim.py",
        "8",
        swap={r"PATH/TO/\S+": '"$GT_ASTRA_SIM"'},
        needs=("astra-sim",),
    ),
    script("tools/dev/bench/import_memory.py", "0.01", before="cp gpu.json.gz nccl_data.json.gz"),
    script("tools/dev/bench/sites.py", needs=("lab",)),
    script("tools/dev/bench/planner.py lab", needs=("lab",)),
    script("tools/dev/bench/dc2_time_to_accuracy.py", "--seeds 1", needs=("fashion-mnist",)),
    script("tools/dev/bench/training.py", "--steps 10", needs=("fashion-mnist",)),
    script("tools/dev/bench/unlike_fleets.py", "2"),
    script("tools/dev/bench/sim_speed.py", "--detailed 64"),
    script("tools/dev/bench/tenfold.py", "profiler"),
    script("tools/dev/bench/"),
]


def recipe_for(command):
    return next((recipe for recipe in RECIPES if re.match(recipe.pattern, command)), None)

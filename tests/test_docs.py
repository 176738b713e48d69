"""The manual's commands run, its links lead somewhere, and its worked examples are right."""

import re

import pytest
import yaml
from builders import step_s
from doc_commands import PAGES, ROOT, commands
from doc_recipes import RECIPES, recipe_for
from doc_shell import Shell
from nccl_logs import log
from test_topology import PLATFORM

SHOWN = {page: list(commands(page.read_text())) for page in PAGES}
EVERY = list(dict.fromkeys(command for shown in SHOWN.values() for command in shown))


def as_written():
    """A command without a recipe runs as it stands, after those before it on its page."""
    for page, shown in SHOWN.items():
        if plain := [command for command in shown if not recipe_for(command)]:
            yield pytest.param(plain, id=str(page.relative_to(ROOT)))


def by_recipe():
    for recipe in RECIPES:
        if matching := [command for command in EVERY if recipe_for(command) is recipe]:
            marks = [pytest.mark.full] if recipe.slow and not recipe.tested_by else []
            yield pytest.param(recipe, matching, id=matching[0], marks=marks)


def test_commands_are_found_wherever_a_page_shows_them():
    page = """Run `./gradtwin
init`, `sim --explain` or `tools/gpu/check`, but not `sim`, `tools/cli/main.c` or `steps: 3`.

    unheard-of --flag
    t = a ÷ b

```yaml
steps: 3
```

```sh
A=1 one \\
  two
```
"""
    found = ["./gradtwin init", "gradtwin sim --explain", "tools/gpu/check", "unheard-of --flag"]
    assert list(commands(page)) == [*found, "A=1 one two"]


@pytest.mark.heavy
@pytest.mark.parametrize("lines", list(as_written()))
def test_commands_as_written(gradtwin, lines):
    Shell(gradtwin).run(lines)


@pytest.mark.heavy
@pytest.mark.parametrize(("recipe", "lines"), list(by_recipe()))
def test_commands_by_recipe(gradtwin, recipe, lines):
    if recipe.tested_by:
        name, test = recipe.tested_by.split("::")
        body = (ROOT / "tests" / name).read_text().split(f"def {test}(")[1].split("\ndef ")[0]
        assert lines[0].removeprefix("gradtwin ").split()[0].split("/")[-1] in body
        return
    shell = Shell(gradtwin)
    for need in recipe.needs:
        shell.require(need)
    shell.run([recipe.before or "true", *map(recipe.fill_in, lines)])


def scenarios_of(*names):
    text = "".join((ROOT / "docs/reference" / name).read_text() for name in names)
    return re.findall("```yaml\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("text", scenarios_of("calibration.md", "network.md", "parallelism.md"))
def test_scenario(gradtwin, text):
    if "fit.yaml" in text:
        gradtwin("calibrate", gradtwin.write(log(8), "run.log"), "-o", "fit.yaml")
    platform = PLATFORM.format(backbone="1GBps", policy="SHARED").replace("0-11", "0-15")
    gradtwin.write(platform, "dragonfly.xml")
    scenario = {"steps": 2, "workload": {"model": "resnet50"}, **yaml.safe_load(text)}
    assert step_s(gradtwin.sim(scenario)) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "question",
    [
        ["meta-llama/Llama-3.1-8B", "--gpus", "rtx4090", "--lora", "16", "--tokens", "50M"],
        [ROOT / "scenarios/llama3-70b.yaml"],
    ],
)
def test_the_readme_shows_todays_screen(gradtwin, question):
    screen = gradtwin("plan", *question, timeout=300).stdout
    assert re.split("\nOther layouts|\nWhich GPU", screen)[0] in (ROOT / "README.md").read_text()


def test_the_step_worked_out_by_hand(gradtwin):
    page = (ROOT / "docs/internals/simulator.md").read_text()
    result = gradtwin.sim(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert 1e3 * step_s(result) == pytest.approx(float(re.search(r"\*\*(\S+) ms\*\*", page)[1]))


def test_the_program_written_by_hand(gradtwin):
    [program] = scenarios_of("programs.md")
    gradtwin.write(program, "program.yaml")
    workload = {"gradient": "100MB", "step_time": "70ms", "program": "program.yaml"}
    network = {"latency": "10us", "transport": "ideal"}
    cluster = {"nodes": [{"count": 4, "nic": "1GB/s"}], "network": network}
    result = gradtwin.sim({"cluster": cluster, "workload": workload})
    assert step_s(result) == pytest.approx(0.22 + 6 * 10e-6)


def test_the_page_of_approximations_names_them_all():
    header = (ROOT / "shared/include/gradtwin/result.h").read_text()
    names = re.findall(r"^    GT_(\w+),$", header, re.MULTILINE)
    page = (ROOT / "docs/internals/simulator.md").read_text()
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == [name.lower() for name in names]

TASKS = """
import paceline

client = paceline.Client()

@paceline.task(attempts=2, retry_gap=0.1)
def greet(payload):
    if paceline.current_job().attempt == 1:
        raise ValueError(payload["name"])
    return client.submit("shout", payload).id
"""
CONFIG = """
tasks = ["greetings"]
[targets.shout]
command = ["echo", "HELLO {name}"]
"""


def test_tasks_and_commands_run_in_the_function(project):
    project.write("greetings.py", TASKS)
    project.configure(CONFIG)
    up = project.up()
    project.write_jsonl("names.jsonl", [{"name": "Lovelace"}])
    project.run("send", "names.jsonl", "--to", "greet", "--results", "out.jsonl")
    (greeted,) = project.read_jsonl("out.jsonl")
    assert (greeted["state"], greeted["attempts"]) == ("succeeded", 2)
    project.run("send", "names.jsonl", "--to", "shout", "--results", "out.jsonl")
    assert project.read_jsonl("out.jsonl")[0]["response"]["stdout"] == "HELLO Lovelace\n"
    assert "Lovelace" not in up.output()


def test_a_broken_module_is_explained_and_does_not_stop_status(project):
    project.write("greetings.py", "import paceline\nundefined_name\n")
    project.configure(CONFIG)
    project.run("status")
    project.write_jsonl("names.jsonl", [{"name": "Ada"}])
    refusal = project.run("send", "names.jsonl", "--to", "greet", expect=2).stderr
    assert "cannot import greetings: NameError" in refusal and "greetings.py, line 2" in refusal

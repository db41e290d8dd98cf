//! The commands: what they take, and running them.

use crate::call::{call, is_forked};
use crate::errors::exception;
use crate::results;
use clap::{Arg, ArgAction};
use langevin::internal::cli::{self, Answer, Caller, Reply};
use langevin::internal::{gpu, plot};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

/// An argument of a command.
#[derive(IntoPyObject)]
pub struct Argument {
    name: String,
    /// `None` if it can be given only by its place.
    flag: Option<String>,
    help: String,
    is_positional: bool,
    is_required: bool,
    is_switch: bool,
    is_repeated: bool,
    choices: Vec<String>,
}

/// A drawing, which a notebook shows and `save` writes.
#[pyclass(frozen, module = "langevin")]
pub struct Figure(plot::Figure);

#[pymethods]
impl Figure {
    /// The figure as the text of an SVG file.
    fn svg(&self) -> PyResult<String> {
        self.0.svg().map_err(exception)
    }

    /// Writes the figure to a path that ends in .svg or .png.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(&path)).map_err(exception)
    }

    fn _repr_svg_(&self) -> PyResult<String> {
        self.svg()
    }

    fn __repr__(&self) -> String {
        format!("<langevin.Figure: {}>", self.0.title)
    }
}

/// Each command's name, purpose and arguments.
#[pyfunction]
pub fn commands() -> Vec<(String, String, Vec<Argument>)> {
    let describe = |command: &clap::Command| {
        let arguments = command.get_arguments().filter(|argument| !argument.is_hide_set()).map(argument_of).collect();
        (command.get_name().into(), command.get_about().map(ToString::to_string).unwrap_or_default(), arguments)
    };
    cli::grammar().get_subcommands().map(describe).collect()
}

fn argument_of(argument: &Arg) -> Argument {
    let is_switch = matches!(argument.get_action(), ArgAction::SetTrue);
    let defaults = argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display()));
    Argument {
        name: argument.get_id().to_string(),
        flag: argument.get_long().map(String::from),
        help: argument.get_help().map(ToString::to_string).into_iter().chain(defaults).collect(),
        is_positional: argument.is_positional(),
        is_required: argument.is_required_set(),
        is_switch,
        is_repeated: matches!(argument.get_action(), ArgAction::Append),
        choices: argument
            .get_possible_values()
            .iter()
            .filter(|_| !is_switch)
            .map(|one| one.get_name().into())
            .collect(),
    }
}

/// Runs a command as a guest. Gives its exit code, the kind of its reply, that reply, and any exception that stopped it.
#[pyfunction]
pub fn run(
    words: Vec<OsString>,
    observer: &Bound<PyAny>,
    has_file: bool,
    program: Option<PathBuf>,
) -> PyResult<(u8, &'static str, Py<PyAny>, Option<PyErr>)> {
    let py = observer.py();
    // A sweep's own threads would use the global pool.
    if is_forked() && words.first().is_some_and(|name| name == "sweep") {
        return Err(PyRuntimeError::new_err("a sweep cannot run in a forked process; use the `spawn` start method"));
    }
    let work = move |control| cli::answer(words, &Caller { control, is_guest: true, program });
    let (Answer { exit, reply }, interruption) = match call(observer, has_file, work)? {
        (Ok(answer), interruption) => (answer, interruption),
        (Err(langevin::Error::Stopped), Some(interruption)) => return Err(interruption),
        (Err(cause), interruption) => {
            let error = exception(cause);
            return Err(match interruption {
                Some(interruption) => {
                    interruption.set_cause(py, Some(error));
                    interruption
                }
                None => error,
            });
        }
    };
    let (kind, reply) = match reply {
        Reply::Text(text) => ("text", text.into_py_any(py)),
        Reply::Summary(summary, _) => ("summary", (summary.json().to_string(), summary.to_string()).into_py_any(py)),
        Reply::File(path) => ("file", path.into_py_any(py)),
        Reply::Contents(contents) => ("contents", results::to_python(py, contents)?.into_py_any(py)),
        Reply::Figure(figure, _) => ("figure", Figure(figure).into_py_any(py)),
    };
    Ok((exit as u8, kind, reply?, interruption))
}

/// Is the `langevin` command, which `program` starts: it prints, handles signals, and gives the exit code.
#[pyfunction]
pub fn main(py: Python, words: Vec<OsString>, program: PathBuf) -> u8 {
    py.detach(|| cli::main(words, Some(program)))
}

/// Has NVIDIA's libraries looked for among the packages in these folders.
#[pyfunction]
pub fn search_python_path(folders: Vec<PathBuf>) {
    gpu::library::search_python_path(folders);
}

/// Asks a driver that has not started yet for enough hardware queues for packed runs.
#[pyfunction]
pub fn widen_hardware_queues() {
    // SAFETY: it is as safe as an assignment to `os.environ`, which also has only the GIL.
    unsafe { langevin::widen_hardware_queues() };
}

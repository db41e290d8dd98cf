//! The native half of the Python package. `python/_langevin/engine.pyi` describes it to Python.

mod call;
mod commands;
mod errors;
mod models;
mod results;
mod values;

#[pyo3::pymodule]
mod engine {
    #[pymodule_export]
    use super::commands::{Figure, commands, main, run, search_python_path, widen_hardware_queues};
    #[pymodule_export]
    use super::models::{check_model, model_shapes, table_header};
    #[pymodule_export]
    use super::results::{pixel_statistics, read, write};
    #[pymodule_export]
    use super::values::{from_toml, to_toml};

    #[pymodule_export]
    const BUILD: &str = langevin::BUILD;
}

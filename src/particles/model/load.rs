//! Finding a model by name or path, with its parameters and its table.

use super::loaded::Model;
use super::settings::{BUILT_IN, DEFAULT_MODEL, ModelSettings, built_in_names};
use super::starts;
use super::table::{Dialect, Table};
use super::table_file::TableFile;
use crate::error::{Context, Result, refuse, require, suggestion};
use crate::formula::{Column, Definition, ModelFile};
use crate::job::absolute;
use crate::settings::{Item, Settings};
use crate::store::Reader;
use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

const MAX_MODEL_BYTES: u64 = 4 << 20;
const MAX_TABLE_BYTES: u64 = 4 << 30;

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path).or_input(path.display())?;
    let mut bytes = Vec::new();
    let size = file.metadata().map_or(0, |facts| facts.len());
    if size <= limit {
        file.take(limit + 1).read_to_end(&mut bytes).or_input(path.display())?;
    }
    require!(
        size.max(bytes.len() as u64) <= limit,
        "{} is larger than the limit of {} MiB",
        path.display(),
        limit >> 20
    );
    Ok(bytes)
}

fn dialect_of(keys: toml::Table) -> Result<Dialect> {
    keys.try_into().map_err(|cause| cause.to_string().trim().replace('\n', " ")).or_input("`table`")
}

/// The name of each column of a table, empty where it has none. `keys` say how to read it.
pub fn table_header(path: &Path, keys: toml::Table) -> Result<Vec<String>> {
    let bytes = read(path, MAX_TABLE_BYTES)?;
    Ok(TableFile::new(&bytes).open(dialect_of(keys)?, &[]).or_input(path.display())?.header().clone())
}

/// Its columns are found by their names, in any order, unless the loss knows them by their places.
fn read_test_data(bytes: &[u8], dialect: Dialect, definition: &Definition) -> Result<Table> {
    let Definition { file, columns: header, used_columns, .. } = definition;
    let stored = TableFile::new(bytes);
    let sheet = stored.open(dialect, &file.column_names())?;
    let is_alike = sheet.header() == header;
    require!(
        is_alike || !file.reads_by_place(),
        "the model reads `row[…]`, so this table must have the same columns and header as its own"
    );
    let moved = |column: &Column| {
        let name = &header[column.place];
        let mut places = (0..sheet.header().len()).filter(|&place| sheet.header()[place] == *name);
        match (places.next(), places.next()) {
            _ if is_alike => Ok(column.clone()),
            (Some(place), None) => Ok(Column { place, ..column.clone() }),
            _ => refuse!("it must have one column `{name}`, as the model's own table has"),
        }
    };
    sheet.read(&used_columns.iter().map(moved).collect::<Result<Vec<_>>>()?, file.reads_by_place())
}

impl Model {
    /// The model that the text of a model file describes.
    pub fn parse(source: &str) -> Result<Self> {
        ModelSettings { model_source: Some(source.into()), ..ModelSettings::default() }.load()
    }

    /// A built-in model, such as `figure1` or `double-well`, whatever files the current folder holds.
    pub fn built_in(name: &str) -> Result<Self> {
        ModelSettings::default().load_named(name, false)
    }
}

impl ModelSettings {
    /// Reads and checks the model, and its table if it has one.
    pub fn load(&self) -> Result<Model> {
        self.validate()?;
        let given = self.model.as_deref();
        let name = given.unwrap_or(if self.model_source.is_some() { "model" } else { DEFAULT_MODEL });
        self.load_named(name, given.is_some() && Path::new(name).is_file())
    }

    /// [`load`](Self::load) for a run that may start from an earlier result. If these settings name no model, it is that
    /// result's, with its parameters. Its table must then be as it was, unless they name one or say how to read it.
    pub(crate) fn load_after(&self, init: Option<&Path>) -> Result<Model> {
        let Some(init) =
            init.filter(|init| self.model.is_none() && self.model_source.is_none() && !starts::is_array(init))
        else {
            return self.load();
        };
        let earlier = Reader::open(init)?.expect_kind("sample")?;
        let mut config = earlier.table("config")?;
        config.retain(|key, _| Self::keys().contains(&key));
        let mut settings = Self::from_table(&config, "sample").map_err(|cause| earlier.damaged(cause))?;
        if self.data.is_some() {
            settings.data.clone_from(&self.data);
            settings.table.clear();
        }
        settings.test_data.clone_from(&self.test_data);
        settings.table.extend(self.table.clone());
        settings.set.extend(self.set.clone());
        let model = settings.load()?;
        if let (None, [], Some(path)) = (&self.data, &self.table[..], &settings.data) {
            let digest = model.table.as_ref().map(|table| table.digest().into());
            require!(
                digest.as_ref() == earlier.table("identity")?.get("data"),
                "{} no longer gives the numbers that the run of --init read; to go on with it as it is now, name it with --data",
                path.display()
            );
        }
        Ok(model)
    }

    fn load_named(&self, name: &str, is_file: bool) -> Result<Model> {
        let built_in = BUILT_IN.get_file(format!("{name}.toml")).filter(|_| !is_file);
        let source = match (&self.model_source, built_in) {
            (Some(source), _) => source.clone(),
            (_, Some(file)) => String::from_utf8_lossy(file.contents()).into(),
            _ if !Path::new(name).exists() => {
                let names = built_in_names();
                refuse!(
                    "`{name}` is neither a file nor a built-in model ({}){}",
                    names.join(", "),
                    suggestion(name, names.clone())
                )
            }
            _ => {
                let bytes = read(Path::new(name), MAX_MODEL_BYTES)?;
                require!(!bytes.contains(&0), "{name} is not UTF-8 text; a model is a TOML file");
                String::from_utf8_lossy(&bytes).into()
            }
        };
        let mut file = ModelFile::parse(&source).or_input(name)?;
        for (parameter, values) in &self.set {
            file.set(parameter, values).or_input("--set")?;
        }
        let mut settings = Self { model: Some(name.into()), model_source: Some(source), ..self.clone() };
        if !file.is_finite_sum() {
            require!(
                self.data.is_none(),
                "--data is for a model with a `loss` or a `log_likelihood`, and {name} has none"
            );
            require!(
                self.table.is_empty(),
                "--table is for a model with a `loss` or a `log_likelihood`, and {name} has none"
            );
            require!(self.test_data.is_none(), "--test-data is for a model with a table, and {name} has none");
            return Ok(Model { definition: file.resolve(Vec::new()).or_input(name)?, table: None, settings });
        }

        let key = file.row_key();
        let path = match (&self.data, &file.data) {
            (Some(path), _) => path.clone(),
            (None, Some(data)) => Path::new(name).with_file_name(data),
            (None, None) => refuse!("{name}: `{key}` needs `data`, the path of a CSV table, or else --data"),
        };
        let bytes = match built_in.filter(|_| self.data.is_none()).and_then(|_| BUILT_IN.get_file(&path)) {
            Some(table) => Cow::Borrowed(table.contents()),
            None => {
                settings.data = Some(absolute(&path)?);
                Cow::Owned(read(&path, MAX_TABLE_BYTES)?)
            }
        };
        let mut keys = file.dialect.clone();
        keys.extend(self.table.iter().map(|pair| (pair.name(0), pair.stored())));
        let dialect = dialect_of(keys)?;
        let stored = TableFile::new(&bytes);
        let is_by_place = file.reads_by_place();
        let sheet = stored.open(dialect, &file.column_names()).or_input(path.display())?;
        let mut definition = file.resolve(sheet.header().clone()).or_input(name)?;
        require!(!definition.used_columns.is_empty(), "{name}: `{key}` uses no column of {}", path.display());
        let mut table = sheet.read(&definition.used_columns, is_by_place).or_input(path.display())?;
        sheet.check_labels(&table, &definition.used_columns).or_input(path.display())?;
        definition.check_indices(&table.values).or_input(path.display())?;
        definition.rows = table.rows;
        if let Some(path) = &self.test_data {
            settings.test_data = Some(absolute(path)?);
            let test = read_test_data(&read(path, MAX_TABLE_BYTES)?, dialect, &definition).or_input(path.display())?;
            definition.check_indices(&test.values).or_input(path.display())?;
            definition.test_rows = test.rows;
            table.values.extend(test.values);
        }
        Ok(Model { definition, table: Some(table), settings })
    }
}

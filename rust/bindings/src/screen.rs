//! `is_clean`, which tells in one walk that a value needs no fitting.
//!
//! What may pass is said by the attributes of a `Shape` of `_bind/shapes.py`. Each is read once,
//! when a value first needs it, so nothing is compiled and a recursive schema needs no care.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern, type_object::PyTypeCheck};

type Object<'py> = Bound<'py, PyAny>;
type Screen<'py> = Bound<'py, ScreenBase>;

const MAX_DEPTH: usize = 256;
/// Below this, a float holds every integer.
const EXACT_FLOATS: u64 = 1 << 53;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<ScreenBase>()?;
    module.add_function(wrap_pyfunction!(is_clean, module)?)
}

#[pyfunction]
#[pyo3(signature = (value, screen, is_doubtful, /))]
fn is_clean<'py>(
    value: &Object<'py>,
    screen: &Screen<'py>,
    is_doubtful: Option<&Object<'py>>,
) -> PyResult<bool> {
    Walk { is_doubtful }.passes(value, screen, 0)
}

/// Keeps the attributes of a screen where the walk needs no lookup to reach them.
///
/// Other screens are held through Python's own containers, which the collector can clear.
#[derive(Default)]
#[pyclass(frozen, subclass, module = "toolmend._native")]
struct ScreenBase {
    /// For each `Kind`, whether `settled` holds its type, once a value has asked.
    settled: [OnceLock<bool>; Kind::Other as usize],
    takes_text: OnceLock<Py<PyAny>>,
    items: OnceLock<Py<PyList>>,
    forms: OnceLock<Py<PyList>>,
    fields: OnceLock<Py<PyDict>>,
    unnamed: OnceLock<Py<PyAny>>,
}

#[pymethods]
impl ScreenBase {
    #[new]
    #[pyo3(signature = (*_arguments))]
    fn new(_arguments: &Bound<'_, PyTuple>) -> Self {
        Self::default()
    }

    #[allow(clippy::needless_pass_by_value)] // PyO3 sets the signature.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.takes_text.get())?;
        visit.call(self.items.get())?;
        visit.call(self.forms.get())?;
        visit.call(self.fields.get())?;
        visit.call(self.unnamed.get())
    }
}

impl ScreenBase {
    /// Whether an earlier value has shown that it takes objects of just one form.
    fn is_record(&self, py: Python<'_>) -> bool {
        self.forms
            .get()
            .is_some_and(|forms| forms.bind(py).len() == 1)
    }
}

/// Reads an attribute the first time. Python runs outside the lock, so it can't deadlock.
#[inline]
fn read_once<'a, 'py, T: PyTypeCheck>(
    screen: &Screen<'py>,
    kept: &'a OnceLock<Py<T>>,
    name: &str,
) -> PyResult<&'a Bound<'py, T>> {
    if let Some(value) = kept.get() {
        return Ok(value.bind(screen.py()));
    }
    let value = screen.getattr(name)?.cast_into::<T>()?;
    Ok(kept.get_or_init(|| value.unbind()).bind(screen.py()))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Integer,
    Float,
    Object,
    Array,
    Boolean,
    Null,
    Other,
}

impl Kind {
    #[inline]
    fn of(value: &Object<'_>) -> Self {
        match value {
            _ if value.is_exact_instance_of::<PyString>() => Self::Text,
            _ if value.is_exact_instance_of::<PyInt>() => Self::Integer,
            _ if value.is_exact_instance_of::<PyFloat>() => Self::Float,
            _ if value.is_exact_instance_of::<PyDict>() => Self::Object,
            _ if value.is_exact_instance_of::<PyList>() => Self::Array,
            _ if value.is_exact_instance_of::<PyBool>() => Self::Boolean,
            _ if value.is_none() => Self::Null,
            _ => Self::Other,
        }
    }
}

/// Whether the screen takes every value of this one's type.
#[inline]
fn is_settled(value: &Object<'_>, kind: Kind, screen: &Screen<'_>) -> PyResult<bool> {
    let Some(kept) = screen.get().settled.get(kind as usize) else {
        return Ok(false);
    };
    if let Some(&is_settled) = kept.get() {
        return Ok(is_settled);
    }
    let is_settled = screen.getattr("settled")?.contains(value.get_type())?;
    Ok(*kept.get_or_init(|| is_settled))
}

struct Walk<'a, 'py> {
    /// Judges a string that has a `<` or a control character. Absent if no scalar needs a look.
    is_doubtful: Option<&'a Object<'py>>,
}

impl<'py> Walk<'_, 'py> {
    #[inline]
    fn passes(&self, value: &Object<'py>, screen: &Screen<'py>, depth: usize) -> PyResult<bool> {
        let kind = Kind::of(value);
        if !is_settled(value, kind, screen)? {
            let is_taken = match kind {
                _ if depth > MAX_DEPTH => false,
                Kind::Object => return self.passes_object(value.cast_exact()?, screen, depth + 1),
                Kind::Array => return self.passes_array(value.cast_exact()?, screen, depth + 1),
                Kind::Text => takes_text(value, screen)?,
                _ => screen
                    .call_method1(intern!(value.py(), "takes_scalar"), (value,))?
                    .is_truthy()?,
            };
            if !is_taken {
                return Ok(false);
            }
        }
        match self.is_doubtful {
            Some(is_doubtful) => is_trusted(value, is_doubtful, depth),
            None => Ok(true),
        }
    }

    fn passes_array(
        &self,
        array: &Bound<'py, PyList>,
        screen: &Screen<'py>,
        depth: usize,
    ) -> PyResult<bool> {
        let mut screens = read_once(screen, &screen.get().items, "items")?.iter();
        let Some(first) = screens.next() else {
            return Ok(false);
        };
        let mut inner: Screen<'py> = first.cast_into()?;
        if screens.len() == 0 && inner.get().is_record(array.py()) {
            return self.passes_rows(array, &inner, depth);
        }
        for item in array {
            if !self.passes(&item, &inner, depth)? {
                return Ok(false);
            }
            // A tuple has a screen for each position. The last is for all the rest.
            if let Some(next) = screens.next() {
                inner = next.cast_into()?;
            }
        }
        Ok(true)
    }

    /// Checks an array of objects of one form. The parser shares their keys, so a key that is the
    /// very one that the row before had in its place needs no lookup.
    fn passes_rows(
        &self,
        rows: &Bound<'py, PyList>,
        screen: &Screen<'py>,
        depth: usize,
    ) -> PyResult<bool> {
        let form = read_once(screen, &screen.get().forms, "forms")?.get_item(0)?;
        let form: &Screen<'py> = form.cast()?;
        let fields = read_once(form, &form.get().fields, "fields")?;
        let mut columns: Vec<(Object<'py>, Screen<'py>)> = Vec::new();
        for row in rows {
            let (Ok(object), false) = (row.cast_exact::<PyDict>(), fields.is_empty()) else {
                if self.passes(&row, screen, depth)? {
                    continue;
                }
                return Ok(false);
            };
            for (index, (name, item)) in object.iter().enumerate() {
                if !columns.get(index).is_some_and(|(known, _)| known.is(&name)) {
                    let Some(inner) = fields.get_item(&name)? else {
                        return Ok(false);
                    };
                    columns.truncate(index);
                    columns.push((name, inner.cast_into()?));
                }
                match columns.get(index) {
                    Some((_, inner)) if self.passes(&item, inner, depth + 1)? => {}
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    fn passes_object(
        &self,
        object: &Bound<'py, PyDict>,
        screen: &Screen<'py>,
        depth: usize,
    ) -> PyResult<bool> {
        let forms = read_once(screen, &screen.get().forms, "forms")?.iter();
        let is_union = forms.len() > 1;
        for form in forms {
            let form = form.cast()?;
            // Only one form is entered, or a recursive union would take exponential time.
            if !is_union || self.suggests(object, form, depth)? {
                return self.passes_fields(object, form, depth, |_| true);
            }
        }
        Ok(false)
    }

    /// Whether the object's keys and scalars fit the form, and it has the required keys.
    fn suggests(
        &self,
        object: &Bound<'py, PyDict>,
        form: &Screen<'py>,
        depth: usize,
    ) -> PyResult<bool> {
        let is_scalar = |item: &Object<'py>| !matches!(Kind::of(item), Kind::Object | Kind::Array);
        if !self.passes_fields(object, form, depth, is_scalar)? {
            return Ok(false);
        }
        for name in form.getattr(intern!(object.py(), "required"))?.try_iter()? {
            if !object.contains(name?)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn passes_fields(
        &self,
        object: &Bound<'py, PyDict>,
        form: &Screen<'py>,
        depth: usize,
        is_judged: impl Fn(&Object<'py>) -> bool,
    ) -> PyResult<bool> {
        let fields = read_once(form, &form.get().fields, "fields")?;
        let unnamed = read_once(form, &form.get().unnamed, "unnamed")?;
        // A form has fields or takes any key, never both.
        let unnamed = (!unnamed.is_none()).then(|| unnamed.cast()).transpose()?;
        for (name, item) in object {
            let field;
            let inner = match unnamed {
                Some(unnamed) if Kind::of(&name) == Kind::Text => unnamed,
                _ => {
                    field = fields.get_item(&name)?;
                    match &field {
                        Some(field) => field.cast()?,
                        None => return Ok(false),
                    }
                }
            };
            if is_judged(&item) && !self.passes(&item, inner, depth)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn takes_text<'py>(text: &Object<'py>, screen: &Screen<'py>) -> PyResult<bool> {
    let test = read_once(screen, &screen.get().takes_text, "takes_text")?;
    test.call1((text,))?.is_truthy()
}

/// Whether no string or number in the value may have changed on its way here.
fn is_trusted<'py>(value: &Object<'py>, is_doubtful: &Object<'py>, depth: usize) -> PyResult<bool> {
    let are_trusted = |items: &mut dyn Iterator<Item = Object<'py>>| {
        for item in items {
            if depth > MAX_DEPTH || !is_trusted(&item, is_doubtful, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    match Kind::of(value) {
        Kind::Text => {
            // The fold has no early exit, so that it is vectorised.
            let is_plain = value.cast_exact::<PyString>()?.to_str().is_ok_and(|text| {
                let bytes = text.bytes();
                !bytes.fold(false, |found, byte| found | (byte < b' ') | (byte == b'<'))
            });
            Ok(is_plain || !is_doubtful.call1((value,))?.is_truthy()?)
        }
        Kind::Integer => {
            let integer = value.extract::<i64>();
            Ok(integer.is_ok_and(|integer| integer.unsigned_abs() < EXACT_FLOATS))
        }
        Kind::Float => Ok(value.extract::<f64>()?.abs() < EXACT_FLOATS as f64),
        Kind::Object => {
            let object = value.cast_exact::<PyDict>()?;
            are_trusted(&mut object.iter().map(|(_, item)| item))
        }
        Kind::Array => are_trusted(&mut value.cast_exact::<PyList>()?.iter()),
        Kind::Boolean | Kind::Null => Ok(true),
        Kind::Other => Ok(false),
    }
}

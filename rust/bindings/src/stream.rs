//! `Preview` and `Stream`: the value of a text that is still arriving, as Python objects.
//!
//! A value that was handed out never changes while anyone refers to it. Copying each open
//! container and string for every reading would be quadratic, so a copy that its reader has let go
//! is extended and handed out again. Complete members are shared.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PyString};
use pyo3::{ffi, intern};
use toolmend_core::parse::{Builder, Scalar};
use toolmend_core::stream::{Container, Follower, Sink};

use crate::keys::{Fingerprint, Keys};
use crate::objects::Objects;
use crate::text::{string_of, utf8};

/// One copy for the reader to hold, one to extend, and some for a reader that holds a few.
const COPIES: usize = 4;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Preview>()?;
    module.add_class::<Stream>()
}

/// An open container or string as it was handed out.
struct Shown {
    object: Py<PyAny>,
    /// How many complete members, or bytes of a string, it has.
    filled: usize,
    /// Its length then. If that differs now, the reader changed it.
    len: usize,
}

#[derive(Default)]
struct Copies {
    slots: [Option<Shown>; COPIES],
    /// The slot that gives way next if all are in use.
    oldest: usize,
}

impl Copies {
    /// A slot to fill, with the copy that was in it if nothing else refers to that.
    #[inline(always)]
    fn take_unused(&mut self) -> (usize, Option<Shown>) {
        for (at, slot) in self.slots.iter_mut().enumerate() {
            // SAFETY: the object is alive and the thread is attached. PyO3 has no safe way to ask.
            let unused = |copy: &Shown| unsafe { ffi::Py_REFCNT(copy.object.as_ptr()) } == 1;
            if slot.as_ref().is_none_or(unused) {
                return (at, slot.take());
            }
        }
        self.oldest = (self.oldest + 1) % COPIES;
        (self.oldest, None)
    }

    #[inline(always)]
    fn keep(&mut self, slot: usize, object: &Bound<'_, PyAny>, filled: usize, len: usize) {
        self.slots[slot] = Some(Shown {
            object: object.clone().unbind(),
            filled,
            len,
        });
    }
}

/// An open container. Its members lie on the stacks of `Parts`, from these places on.
struct Frame {
    container: Container,
    first_key: usize,
    first_value: usize,
    copies: Copies,
}

#[derive(Default)]
struct Parts {
    frames: Vec<Frame>,
    keys: Vec<Py<PyAny>>,
    /// Once every container has closed, the whole value.
    values: Vec<Py<PyAny>>,
    string: Copies,
}

impl Parts {
    /// The container or string that is open at `depth`.
    fn show<'py>(
        &mut self,
        py: Python<'py>,
        depth: usize,
        string: Option<&[u8]>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let inner = self.frames.get(depth + 1).map(|inner| inner.first_value);
        let has_open_member = inner.is_some() || string.is_some();
        let Some(frame) = self.frames.get_mut(depth) else {
            return self.show_string(py, string.unwrap_or_default());
        };
        let values = &self.values[frame.first_value..inner.unwrap_or(self.values.len())];
        let (keys, count) = (&self.keys[frame.first_key..], values.len());
        let intact = |copy: &Shown| copy.object.bind(py).len().is_ok_and(|len| len == copy.len);
        let (slot, unused) = frame.copies.take_unused();
        let unused = unused.filter(intact);
        let was_shown = unused.is_some();
        let (object, filled) = match (unused, frame.container) {
            (Some(copy), _) => (copy.object.into_bound(py), copy.filled),
            (None, Container::Object) => (PyDict::new(py).into_any(), 0),
            (None, Container::Array) => (PyList::empty(py).into_any(), 0),
        };
        for (at, value) in values.iter().enumerate().skip(filled) {
            put(&object, keys, at, value.bind(py))?;
        }
        if has_open_member {
            // The copy lets go of its open member first, so that this can be extended in turn.
            if filled == count && was_shown {
                put(&object, keys, count, py.None().bind(py))?;
            }
            let member = self.show(py, depth + 1, string)?;
            let keys = &self.keys[self.frames[depth].first_key..];
            put(&object, keys, count, &member)?;
        }
        self.frames[depth]
            .copies
            .keep(slot, &object, count, object.len()?);
        Ok(object)
    }

    fn show_string<'py>(&mut self, py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        let (slot, unused) = self.string.take_unused();
        let string = match unused {
            None => string_of(py, bytes)?,
            Some(copy) => {
                let more = string_of(py, &bytes[copy.filled..])?;
                let mut string = copy.object.into_ptr();
                // SAFETY: both are live strs. The call takes over the reference in `string`, and
                // leaves there a new one, or null with an exception set. Unlike any safe way to
                // join strings, it grows one in place, which makes reading linear.
                unsafe {
                    ffi::PyUnicode_Append(&raw mut string, more.as_ptr());
                    Bound::from_owned_ptr_or_err(py, string)?
                }
            }
        };
        self.string.keep(slot, &string, bytes.len(), 0);
        Ok(string)
    }
}

/// Sets the member at `at` of a dict or list, which has all those before it.
#[inline(always)]
fn put(
    container: &Bound<'_, PyAny>,
    keys: &[Py<PyAny>],
    at: usize,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    match container.cast_exact::<PyList>() {
        Ok(list) if at < list.len() => list.set_item(at, value),
        Ok(list) => list.append(value),
        Err(_) => container.cast_exact::<PyDict>()?.set_item(&keys[at], value),
    }
}

fn object_of<'py>(py: Python<'py>, scalar: Scalar) -> PyResult<Bound<'py, PyAny>> {
    if let Scalar::String(bytes) = scalar {
        return string_of(py, bytes);
    }
    let mut objects = Objects::new(py, None);
    let object = objects.scalar(scalar);
    object.map_err(|_| objects.error.unwrap_or_else(|| PyErr::fetch(py)))
}

struct Filling<'a, 'py> {
    py: Python<'py>,
    parts: &'a mut Parts,
}

impl Sink for Filling<'_, '_> {
    type Error = PyErr;

    fn open(&mut self, container: Container) {
        self.parts.frames.push(Frame {
            container,
            first_key: self.parts.keys.len(),
            first_value: self.parts.values.len(),
            copies: Copies::default(),
        });
    }

    fn key(&mut self, key: &[u8]) -> PyResult<()> {
        let made = || string_of(self.py, key).map(Bound::unbind);
        let key = match (Keys::borrow(), Fingerprint::of(key)) {
            (Some(mut keys), Some(print)) => match keys.slot(print) {
                Some((cached, string)) if *cached == print => string.clone_ref(self.py),
                slot => slot.insert((print, made()?)).1.clone_ref(self.py),
            },
            _ => made()?,
        };
        self.parts.keys.push(key);
        Ok(())
    }

    fn scalar(&mut self, scalar: Scalar) -> PyResult<()> {
        self.parts.values.push(object_of(self.py, scalar)?.unbind());
        self.parts.string = Copies::default();
        Ok(())
    }

    fn close(&mut self) -> PyResult<()> {
        let (py, parts) = (self.py, &mut *self.parts);
        let Some(frame) = parts.frames.last() else {
            return Ok(());
        };
        let values = &parts.values[frame.first_value..];
        let object = match frame.container {
            Container::Array => PyList::new(py, values)?.into_any(),
            Container::Object => {
                let members = parts.keys[frame.first_key..].iter().zip(values);
                members.into_py_dict(py)?.into_any()
            }
        };
        parts.keys.truncate(frame.first_key);
        parts.values.truncate(frame.first_value);
        parts.frames.pop();
        parts.values.push(object.unbind());
        Ok(())
    }
}

#[pyclass(module = "toolmend._native")]
struct Preview {
    follower: Follower,
    parts: Parts,
    /// The value that was last handed out, and the follower's growth then.
    latest: Option<(usize, Py<PyAny>)>,
}

#[pymethods]
impl Preview {
    #[new]
    fn new(max_depth: usize) -> Self {
        Self {
            follower: Follower::new(max_depth),
            parts: Parts::default(),
            latest: None,
        }
    }

    #[pyo3(signature = (text, /))]
    fn feed(&mut self, text: &Bound<'_, PyString>) -> PyResult<Option<usize>> {
        let py = text.py();
        let bytes = &*utf8(text)?;
        let parts = &mut self.parts;
        let stop = self.follower.feed(bytes, &mut Filling { py, parts })?;
        let starts_character = |byte: &&u8| *byte & 0xC0 != 0x80;
        Ok(stop.map(|stop| bytes[..stop].iter().filter(starts_character).count()))
    }

    #[getter]
    fn depth(&self) -> usize {
        self.follower.depth()
    }

    #[getter]
    fn value(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        let growth = self.follower.growth();
        let value = match self.latest.take().filter(|latest| latest.0 == growth) {
            Some((_, value)) => Some(value),
            None if self.parts.frames.is_empty() => {
                self.parts.values.last().map(|whole| whole.clone_ref(py))
            }
            None => {
                let string = self.follower.open_string();
                Some(self.parts.show(py, 0, string)?.unbind())
            }
        };
        self.latest = value.as_ref().map(|value| (growth, value.clone_ref(py)));
        Ok(value)
    }
}

/// The base of `StreamParser`. It takes the usual piece itself, since two Python frames would
/// cost as much as reading it.
#[pyclass(subclass, module = "toolmend._native")]
struct Stream {
    #[pyo3(get, set, name = "_shown")]
    shown: Py<Preview>,
    /// Whether the next piece carries on the value that is shown.
    #[pyo3(get, set, name = "_following")]
    following: bool,
    #[pyo3(get, name = "_pieces")]
    pieces: Py<PyList>,
    /// How many more bytes the text may have.
    #[pyo3(get, set, name = "_room")]
    room: isize,
}

#[pymethods]
impl Stream {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(
        py: Python<'_>,
        _args: &Bound<'_, PyAny>,
        _kwargs: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        Ok(Self {
            shown: Py::new(py, Preview::new(0))?,
            following: false,
            pieces: PyList::empty(py).unbind(),
            room: 0,
        })
    }

    /// Reads `text`, the next piece. Raises `ParseError` past the limit of size or depth.
    fn feed(slf: &Bound<'_, Self>, text: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, mut stream) = (slf.py(), slf.try_borrow_mut()?);
        if stream.following
            && let Ok(text) = text.cast::<PyString>()
            && let Ok(size @ 1..) = text.to_str().map(|text| text.len() as isize)
            && size <= stream.room
        {
            stream.room -= size;
            stream.pieces.bind(py).append(text)?;
            let stop = stream.shown.try_borrow_mut(py)?.feed(text)?;
            drop(stream);
            if let Some(stop) = stop {
                slf.call_method1(intern!(py, "_read_after"), (text, stop))?;
            }
        } else {
            drop(stream);
            slf.call_method1(intern!(py, "_feed"), (text,))?;
        }
        Ok(())
    }

    /// A preview of the value, or None until it begins. Later feeds don't change it.
    #[getter]
    fn value(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        self.shown.try_borrow_mut(py)?.value(py)
    }
}

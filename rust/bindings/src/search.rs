//! `Postings`: the inverted index of keyword search.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use toolmend_core::search::{self, Column};

use crate::text::{string_of, utf8};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Postings>()
}

/// Numbers terms. Python is asked for the terms of each distinct word once.
struct Numbering<'py> {
    terms_of: Bound<'py, PyAny>,
    numbers: Bound<'py, PyDict>,
    /// Where each word's numbers lie in `terms`.
    words: HashMap<Box<[u8]>, Range<usize>>,
    terms: Vec<u32>,
}

impl Numbering<'_> {
    fn of_term(&self, term: &Bound<'_, PyAny>) -> PyResult<u32> {
        if let Some(known) = number(&self.numbers, term)? {
            return Ok(known);
        }
        let next = u32::try_from(self.numbers.len())?;
        self.numbers.set_item(term, next).map(|()| next)
    }

    fn of_word(&mut self, word: &[u8]) -> PyResult<&[u32]> {
        if let Some(known) = self.words.get(word) {
            return Ok(&self.terms[known.clone()]);
        }
        let start = self.terms.len();
        let text = string_of(self.numbers.py(), word)?;
        for term in self.terms_of.call1((text,))?.try_iter()? {
            let number = self.of_term(&term?)?;
            self.terms.push(number);
        }
        self.words.insert(word.into(), start..self.terms.len());
        Ok(&self.terms[start..])
    }
}

fn number(numbers: &Bound<'_, PyDict>, term: &Bound<'_, PyAny>) -> PyResult<Option<u32>> {
    let number = numbers.get_item(term)?;
    number.map(|number| number.extract()).transpose()
}

/// The texts of one field, its weight, and the terms that don't count in it.
type Field<'py> = (Vec<Bound<'py, PyString>>, f64, Bound<'py, PyAny>);

#[pyclass(frozen, module = "toolmend._native")]
struct Postings {
    postings: search::Postings,
    numbers: Py<PyDict>,
}

#[pymethods]
impl Postings {
    #[new]
    fn new<'py>(
        fields: Vec<Field<'py>>,
        terms: Bound<'py, PyAny>,
        term_weights: &Bound<'py, PyDict>,
        saturation: f64,
        length_penalty: f64,
    ) -> PyResult<Self> {
        let numbers = PyDict::new(terms.py());
        let mut numbering = Numbering {
            terms_of: terms,
            numbers: numbers.clone(),
            words: HashMap::new(),
            terms: Vec::new(),
        };
        let mut columns = Vec::new();
        for (texts, weight, ignored) in fields {
            let mut column = Column {
                weight,
                ..Column::default()
            };
            let mut skipped = Vec::new();
            for term in ignored.try_iter()? {
                let at = numbering.of_term(&term?)? as usize;
                skipped.resize(skipped.len().max(at + 1), false);
                skipped[at] = true;
            }
            for text in texts {
                let before = column.terms.len();
                for word in search::words(&utf8(&text)?) {
                    let terms = numbering.of_word(word)?.iter();
                    let kept = terms.filter(|&&term| skipped.get(term as usize) != Some(&true));
                    column.terms.extend(kept);
                }
                column.lengths.push(column.terms.len() - before);
            }
            columns.push(column);
        }
        let mut weights = vec![1.0; numbers.len()];
        for (term, weight) in term_weights {
            if let Some(at) = number(&numbers, &term)? {
                weights[at as usize] = weight.extract()?;
            }
        }
        Ok(Self {
            postings: search::Postings::new(&columns, &weights, saturation, length_penalty),
            numbers: numbers.unbind(),
        })
    }

    fn scores(&self, terms: &Bound<'_, PyList>) -> PyResult<Vec<f64>> {
        let (numbers, mut distinct) = (self.numbers.bind(terms.py()), Vec::new());
        let mut seen = HashSet::with_capacity(terms.len());
        for term in terms {
            distinct.extend(number(numbers, &term)?.filter(|&number| seen.insert(number)));
        }
        Ok(self.postings.scores(distinct.into_iter()))
    }

    #[pyo3(signature = (terms, limit, among = None))]
    fn best(
        &self,
        terms: &Bound<'_, PyList>,
        limit: usize,
        among: Option<Vec<usize>>,
    ) -> PyResult<Vec<usize>> {
        let mut scores = self.scores(terms)?;
        if let Some(among) = among {
            let mut kept = vec![0.0; scores.len()];
            for at in among {
                let score = scores.get(at);
                kept[at] = *score.ok_or_else(|| PyIndexError::new_err("no such document"))?;
            }
            scores = kept;
        }
        Ok(search::best(&scores, limit))
    }
}

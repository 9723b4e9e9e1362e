use std::sync::Arc;

use bytes::Bytes;

/// One byte string for each record, as spans of one shared buffer. Cloning copies nothing.
#[derive(Clone, Debug, Default)]
pub struct Column {
    data: Bytes,
    spans: Arc<Vec<Span>>,
    layout: Layout,
    /// Room in the buffer that was never filled.
    spare_bytes: usize,
}

/// Where one value lies in a column's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Its first byte.
    pub start: u32,
    /// One past its last byte.
    pub end: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Layout {
    /// The buffer is the values, each followed by a newline, and none holds one.
    #[default]
    Lines,
    /// The same, but a value may hold a newline.
    Terminated,
    Scattered,
}

impl Span {
    const ABSENT: Self = Self { start: u32::MAX, end: 0 };

    /// The bytes `start..end` of a buffer smaller than 4 GiB.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        assert!(start <= end && end < u32::MAX as usize, "a span lies in a buffer under 4 GiB");
        Self { start: start as u32, end: end as u32 }
    }
}

impl Column {
    /// Values anywhere in `data`.
    pub fn new(data: Bytes, spans: Vec<Span>) -> Self {
        Self { data, spans: Arc::new(spans), layout: Layout::Scattered, spare_bytes: 0 }
    }

    /// Values that are exactly the lines of `data`, each ended by a newline: sinks copy it whole.
    pub fn from_lines(data: Bytes, spans: Vec<Span>) -> Self {
        debug_assert_eq!(spans.iter().map(|span| (span.end - span.start) as usize + 1).sum::<usize>(), data.len());
        Self { data, spans: Arc::new(spans), layout: Layout::Lines, spare_bytes: 0 }
    }

    /// How many values there are, absent ones included.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The size of the buffer.
    pub fn byte_len(&self) -> usize {
        self.data.len()
    }

    /// What it takes of memory, with about as much again as its spans for its records' positions.
    pub fn memory_bytes(&self) -> usize {
        self.data.len() + self.spare_bytes + 2 * size_of::<Span>() * self.len()
    }

    /// The value at `index`, or `None` where it is absent. Panics past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.value(self.spans[index])
    }

    /// Each value in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.spans.iter().map(|span| self.value(*span))
    }

    /// Whether any value is absent.
    pub fn has_absent(&self) -> bool {
        self.layout == Layout::Scattered && self.spans.contains(&Span::ABSENT)
    }

    /// The values as lines of text, if the buffer already is just that.
    pub fn as_lines(&self) -> Option<&Bytes> {
        let whole = match self.layout {
            Layout::Lines => true,
            Layout::Terminated => memchr::memchr_iter(b'\n', &self.data).count() == self.len(),
            Layout::Scattered => false,
        };
        whole.then_some(&self.data)
    }

    #[inline]
    fn value(&self, span: Span) -> Option<&[u8]> {
        (span != Span::ABSENT).then(|| &self.data[span.start as usize..span.end as usize])
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Column {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut builder = ColumnBuilder::default();
        values.into_iter().for_each(|value| builder.push(value.as_ref()));
        builder.finish()
    }
}

/// Builds a [`Column`] by copying values in.
#[derive(Debug, Default)]
pub struct ColumnBuilder {
    data: Vec<u8>,
    spans: Vec<Span>,
    has_absent: bool,
}

impl ColumnBuilder {
    /// A builder with room for `values` values of `bytes` bytes in all.
    pub fn with_capacity(values: usize, bytes: usize) -> Self {
        Self { data: Vec::with_capacity(bytes + values), spans: Vec::with_capacity(values), has_absent: false }
    }

    /// Appends a value.
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.push_with(|data| data.extend_from_slice(value));
    }

    /// Appends, as one value, whatever `write` adds to the buffer.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.data.len();
        write(&mut self.data);
        self.spans.push(Span::new(start, self.data.len()));
        // The spare newline lets a sink of lines take the whole buffer in one copy.
        self.data.push(b'\n');
    }

    /// Appends a value, or an absent one.
    #[inline]
    pub fn push_optional(&mut self, value: Option<&[u8]>) {
        match value {
            Some(value) => self.push(value),
            None => {
                self.spans.push(Span::ABSENT);
                self.has_absent = true;
            }
        }
    }

    /// Keeps only the first `len` values.
    pub fn truncate(&mut self, len: usize) {
        if let Some(first) = self.spans.iter().skip(len).find(|span| **span != Span::ABSENT) {
            self.data.truncate(first.start as usize);
        }
        self.spans.truncate(len);
    }

    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The size of the buffer so far.
    pub fn byte_len(&self) -> usize {
        self.data.len()
    }

    /// The finished column.
    pub fn finish(mut self) -> Column {
        if self.data.len() < self.data.capacity() / 2 {
            self.data.shrink_to_fit();
            self.spans.shrink_to_fit();
        }
        let layout = if self.has_absent { Layout::Scattered } else { Layout::Terminated };
        let spare_bytes = self.data.capacity() - self.data.len();
        Column { data: self.data.into(), spans: Arc::new(self.spans), layout, spare_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_values_are_lines_unless_one_holds_a_newline() {
        assert_eq!(Column::from_iter(["a", "", "b"]).as_lines().unwrap(), "a\n\nb\n");
        assert_eq!(Column::from_iter(["a\nb"]).as_lines(), None);
    }

    #[test]
    fn an_absent_value_differs_from_an_empty_one() {
        let mut builder = ColumnBuilder::default();
        builder.push_optional(None);
        builder.push(b"");
        builder.push(b"dropped");
        builder.truncate(2);
        let column = builder.finish();
        assert_eq!(column.iter().collect::<Vec<_>>(), [None, Some(&b""[..])]);
        assert!(column.has_absent());
    }
}

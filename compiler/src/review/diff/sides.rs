//! Both sides of a comparison, for the questions that one statement cannot answer.

use std::cell::OnceCell;

use crate::review::reach::Reach;
use crate::review::statement::{Index, Statement};

pub(crate) struct Side<'a> {
    pub(super) statements: &'a [Statement],
    pub(super) index: Index<'a>,
    reach: OnceCell<Reach>,
}

impl<'a> Side<'a> {
    pub(super) fn new(statements: &'a [Statement]) -> Self {
        Self { statements, index: Index::new(statements), reach: OnceCell::new() }
    }

    pub(super) fn reach(&self) -> &Reach {
        self.reach.get_or_init(|| Reach::of(self.statements))
    }
}

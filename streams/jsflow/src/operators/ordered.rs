//! The rows of one key, in order. Most keys have a few, for which a tree would be nearly empty.

use std::collections::BTreeMap;

use crate::row::Order;

const MAX_LIST_ITEMS: usize = 16;

pub(crate) enum Ordered<T> {
    Few(Vec<T>),
    Many(BTreeMap<Order, T>),
}

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl<T: AsRef<Order>> Ordered<T> {
    pub fn insert(&mut self, item: T) {
        match self {
            Self::Few(items) if items.len() < MAX_LIST_ITEMS => {
                if items.is_empty() {
                    items.reserve_exact(1);
                }
                items.insert(items.partition_point(|own| own.as_ref() < item.as_ref()), item);
            }
            Self::Few(items) => {
                let items = std::mem::take(items);
                *self = Self::Many(BTreeMap::new());
                items.into_iter().chain([item]).for_each(|item| self.insert(item));
            }
            Self::Many(items) => drop(items.insert(item.as_ref().clone(), item)),
        }
    }

    pub fn remove(&mut self, order: &Order) -> Option<T> {
        match self {
            Self::Few(items) => {
                Some(items.remove(items.iter().position(|own| own.as_ref() == order)?))
            }
            Self::Many(items) => items.remove(order),
        }
    }

    pub fn get_mut(&mut self, order: &Order) -> Option<&mut T> {
        match self {
            Self::Few(items) => items.iter_mut().find(|own| own.as_ref() == order),
            Self::Many(items) => items.get_mut(order),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Few(items) => items.len(),
            Self::Many(items) => items.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        match self {
            Self::Few(items) => either::Left(items.iter()),
            Self::Many(items) => either::Right(items.values()),
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        match self {
            Self::Few(items) => either::Left(items.iter_mut()),
            Self::Many(items) => either::Right(items.values_mut()),
        }
    }
}

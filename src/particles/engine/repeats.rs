//! Stores a long list, whose entries are mostly alike, as each entry and how often it repeats.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const LONGEST_LISTED: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredList<T> {
    Listed(Vec<T>),
    Repeated { repeats: Vec<(usize, T)> },
}

pub fn serialize<T: Serialize + PartialEq + Copy, S: Serializer>(list: &[T], out: S) -> Result<S::Ok, S::Error> {
    if list.len() <= LONGEST_LISTED {
        return list.serialize(out);
    }
    let repeats = list.chunk_by(|one, next| one == next).map(|alike| (alike.len(), alike[0])).collect();
    StoredList::Repeated { repeats }.serialize(out)
}

pub fn deserialize<'de, T: Deserialize<'de> + Copy, D: Deserializer<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Ok(match StoredList::deserialize(input)? {
        StoredList::Listed(list) => list,
        StoredList::Repeated { repeats } => {
            repeats.into_iter().flat_map(|(count, entry)| std::iter::repeat_n(entry, count)).collect()
        }
    })
}

//! The header that every record of a file starts with.

use crate::cursor::Cursor;
use crate::error::{Result, ensure};

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub class: String,
    pub name: String,
    pub cycle: i16,
    /// Where the record is in the file.
    pub seek: u64,
    /// The bytes of the record in the file, with this header.
    pub record_size: u32,
    pub header_size: u16,
    /// The bytes after the header, once they are decompressed.
    pub object_size: u32,
}

impl Key {
    pub fn parse(cursor: &mut Cursor) -> Result<Self> {
        let record_size = cursor.big()?;
        let is_wide = cursor.big::<u16>()? > 1000;
        let object_size = cursor.big()?;
        let _date: u32 = cursor.big()?;
        let header_size = cursor.big()?;
        let cycle = cursor.big::<i16>()?.saturating_abs();
        let seek = cursor.seek(is_wide)?;
        let _directory = cursor.seek(is_wide)?;
        let class = cursor.string()?.into_owned();
        let name = cursor.string()?.into_owned();
        let _title = cursor.string_bytes()?;
        Ok(Self { class, name, cycle, seek, record_size, header_size, object_size })
    }

    /// The bytes that follow the header in the file.
    pub fn stored_size(&self) -> Result<u32> {
        let (record, header) = (self.record_size, u32::from(self.header_size));
        ensure!(header <= record, "it claims a header of {header} bytes in a record of {record}");
        Ok(record - header)
    }
}

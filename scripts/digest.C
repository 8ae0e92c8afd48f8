// Prints a checksum of each field's values, as RNTupleReader and as RDataFrame read them.
// check_root_output.py compares those with uproot's.
#include <ROOT/RDataFrame.hxx>
#include <ROOT/RNTuple.hxx>
#include <ROOT/RNTupleReader.hxx>
#include <TFile.h>
#include <TKey.h>
#include <TObjString.h>
#include <zlib.h>

// The CRC-32 of the numbers, and that of the lists' lengths at each level.
struct Digest {
  uLong values = 0, lengths[2] = {};

  template <class T> void add(const T &value, int level = 0) {
    if constexpr (std::is_arithmetic_v<T>) {
      values = crc32(values, reinterpret_cast<const Bytef *>(&value), sizeof value);
    } else {
      std::int64_t length = value.size();
      lengths[level] = crc32(lengths[level], reinterpret_cast<const Bytef *>(&length), 8);
      for (typename T::value_type item : value) add(item, level + 1);
    }
  }
};

struct Field {
  ROOT::RNTupleReader &reader;
  ROOT::RDataFrame &frame;
  std::string tree, name, type;

  // RDataFrame shows a std::vector as an RVec.
  template <class T, class InFrame> void print() {
    Digest direct, framed;
    auto view = reader.GetView<T>(name);
    for (auto entry : reader.GetEntryRange()) direct.add(view(entry));
    // RDataFrame of ROOT 6.40 crashes on any RNTuple without entries.
    if (reader.GetNEntries() > 0) frame.Foreach([&](const InFrame &value) { framed.add(value); }, {name});
    for (auto &it : {direct, framed})
      printf("digest %s %s %lu %lu %lu\n", tree.c_str(), name.c_str(), it.values, it.lengths[0], it.lengths[1]);
  }

  template <class T> void print_if(const std::string &number) {
    using ROOT::RVec, std::vector;
    if (type == number) print<T, T>();
    if (type == "std::vector<" + number + ">") print<vector<T>, RVec<T>>();
    if (type == "std::vector<std::vector<" + number + ">>") print<vector<vector<T>>, RVec<RVec<T>>>();
  }

  template <class... T> void print_as() { (print_if<T>(ROOT::RField<T>::TypeName()), ...); }
};

void digest(const char *path) {
  std::unique_ptr<TFile> file(TFile::Open(path));
  file->ls();
  file->ShowStreamerInfo();
  printf("version %s\n", file->Get<TObjString>("beamfence.version")->String().Data());
  for (auto key : TRangeDynCast<TKey>(file->GetListOfKeys())) {
    if (std::string(key->GetClassName()) != "ROOT::RNTuple") continue;
    auto reader = ROOT::RNTupleReader::Open(key->GetName(), path);
    ROOT::RDataFrame frame(key->GetName(), path);
    auto descriptor = reader->GetDescriptor().Clone();
    for (auto &it : descriptor.GetTopLevelFields())
      Field{*reader, frame, key->GetName(), it.GetFieldName(), it.GetTypeName()}
          .print_as<bool, uint8_t, uint16_t, uint32_t, uint64_t, int8_t, int16_t, int32_t, int64_t, float, double>();
  }
}

// Writes ntuples.root and ntuples-plain.root, with the kinds of RNTuple that public samples lack:
//   root -b -q ntuples.C
// Every value follows from its entry's number `i`, so the tests need no other reader.
#include <ROOT/RNTupleModel.hxx>
#include <ROOT/RNTupleWriter.hxx>
#include <TFile.h>

enum class Charge : std::int16_t { Minus = -1, Plus = 1 };
struct Point { float x; double y; };
struct Tagged { std::uint16_t tag; };
struct Track : Tagged {
   Point at;
   float cov[3];
   Charge charge;
   bool good;
   std::vector<int> hits;
   std::string name;
};

using ROOT::RNTupleModel;
using ROOT::RNTupleWriter;
using Type = ROOT::ENTupleColumnType;

template <class T>
T &add(RNTupleModel &model, const char *name, std::function<void(ROOT::RField<T> &)> set = [](auto &) {})
{
   auto field = std::make_unique<ROOT::RField<T>>(name);
   set(*field);
   model.AddField(std::move(field));
   return *model.GetDefaultEntry().GetPtr<T>(name);
}

template <class T>
T &stored_as(RNTupleModel &model, const char *name, Type type)
{
   return add<T>(model, name, [&](auto &field) { field.SetColumnRepresentatives({{type}}); });
}

// Records, arrays and collections, in three cluster groups with several pages for each column.
void shapes(TFile &file, ROOT::RNTupleWriteOptions options)
{
   auto model = RNTupleModel::Create();
   auto &tracks = add<std::vector<Track>>(*model, "tracks");
   auto &points = add<std::array<Point, 2>>(*model, "points");
   auto &matrix = add<std::array<std::array<int, 3>, 2>>(*model, "matrix");
   auto &pairs = add<std::vector<std::array<float, 2>>>(*model, "pairs");
   auto &set = add<std::set<int>>(*model, "set");
   auto &map = add<std::map<int, int>>(*model, "map");
   auto &maybe = add<std::optional<float>>(*model, "maybe");
   auto &flags = add<std::bitset<5>>(*model, "flags");
   auto &atomic = add<std::atomic<std::uint32_t>>(*model, "atomic");
   add<std::array<std::vector<float>, 2>>(*model, "lists");
   add<std::variant<int, float>>(*model, "either");
   using Count = ROOT::RField<ROOT::RNTupleCardinality<std::uint64_t>>;
   model->AddProjectedField(std::make_unique<Count>("n_tracks"), [](auto &) { return "tracks"; }).ThrowOnError();
   auto source = [](auto &name) { return name == "xs" ? "tracks" : "tracks._0.at.x"; };
   model->AddProjectedField(std::make_unique<ROOT::RField<ROOT::RVec<float>>>("xs"), source).ThrowOnError();
   options.SetInitialUnzippedPageSize(16);
   options.SetMaxUnzippedPageSize(64);
   auto writer = RNTupleWriter::Append(std::move(model), "shapes", file, options);
   for (int i = 0; i < 60; i++) {
      tracks.clear(), pairs.clear(), set.clear(), map.clear();
      for (int k = 0; k < i % 4; k++) {
         int n = 10 * i + k;
         tracks.push_back({{std::uint16_t(n)}, {n + .5f, -n - .25}, {n + 0.f, n + 1.f, n + 2.f},
                           k % 2 ? Charge::Minus : Charge::Plus, n % 3 == 0, {n}, "track"});
         pairs.push_back({n + 0.f, n + 1.f});
         set.insert(n - 100);
         map[n] = -n;
      }
      points = {Point{i + 0.f, i + .5}, Point{i + 1.f, i + 1.5}};
      matrix = {{{i, i + 1, i + 2}, {i + 3, i + 4, i + 5}}};
      maybe = i % 2 ? std::optional<float>(i) : std::nullopt;
      flags = i % 32;
      atomic = 4000000000u + i;
      writer->Fill();
      if (i % 10 == 9)
         writer->CommitCluster(i % 20 == 19);
   }
}

// Columns that are not their type's default, and fields that were added while writing.
void encodings(TFile &file, ROOT::RNTupleWriteOptions options)
{
   auto model = RNTupleModel::Create();
   auto &half = add<float>(*model, "half", [](auto &field) { field.SetHalfPrecision(); });
   auto &wide_half = stored_as<double>(*model, "wide_half", Type::kReal16);
   auto &narrow = stored_as<double>(*model, "narrow", Type::kSplitReal32);
   auto &truncated = add<double>(*model, "truncated", [](auto &field) { field.SetTruncated(19); });
   auto &quantized = add<double>(*model, "quantized", [](auto &field) { field.SetQuantized(7, {-31.5, 32}); });
   auto &plain = stored_as<std::int64_t>(*model, "plain", Type::kInt64);
   auto &index32 = stored_as<std::vector<short>>(*model, "index32", Type::kIndex32);
   auto &split32 = stored_as<std::vector<short>>(*model, "split32", Type::kSplitIndex32);
   auto &letter = add<char>(*model, "letter");
   auto &byte = add<std::byte>(*model, "byte");
   auto writer = RNTupleWriter::Append(std::move(model), "encodings", file, options);
   std::shared_ptr<std::array<int, 2>> late_array;
   std::shared_ptr<std::vector<float>> late_list;
   for (int i = 0; i < 60; i++) {
      if (i == 35) {
         auto updater = writer->CreateModelUpdater();
         updater->BeginUpdate();
         late_array = updater->MakeField<std::array<int, 2>>("late_array");
         late_list = updater->MakeField<std::vector<float>>("late_list");
         updater->CommitUpdate();
      }
      half = wide_half = narrow = truncated = quantized = i - 30.5;
      plain = letter = i - 30;
      byte = std::byte(i + 190);
      index32 = split32 = std::vector<short>(i % 4, -i);
      if (late_array) {
         *late_array = {i, -i};
         *late_list = std::vector<float>(i % 4, i);
      }
      writer->Fill();
      if (i % 10 == 9)
         writer->CommitCluster(i % 20 == 19);
   }
}

// Pages and envelopes that are larger than a key may be.
void blobs(TFile &file, const char *name, int compression)
{
   auto model = RNTupleModel::Create();
   auto &hash = add<std::uint32_t>(*model, "hash");
   ROOT::RNTupleWriteOptions options;
   options.SetCompression(compression);
   ROOT::Internal::RNTupleWriteOptionsManip::SetMaxKeySize(options, 128);
   auto writer = RNTupleWriter::Append(std::move(model), name, file, options);
   // With their checksums, pages of these lengths end on each side of a key's limit.
   std::uint32_t i = 0;
   for (int length : {29, 30, 31, 32, 33, 60, 61, 62, 63, 200}) {
      for (int k = 0; k < length; k++, i++) {
         hash = i % 50 * 2654435761u;
         writer->Fill();
      }
      writer->CommitCluster();
   }
}

void ntuples()
{
   TFile file("ntuples.root", "RECREATE");
   shapes(file, {});
   encodings(file, {});
   blobs(file, "raw_blobs", 0);
   blobs(file, "blobs", 101);

   // Tests change its bytes, and make its envelopes' checksums right again.
   TFile plain("ntuples-plain.root", "RECREATE", "", 0);
   ROOT::RNTupleWriteOptions options;
   options.SetCompression(0);
   options.SetEnablePageChecksums(false);
   shapes(plain, options);
   encodings(plain, options);
}

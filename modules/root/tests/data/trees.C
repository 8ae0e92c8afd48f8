// Writes trees.root, whose branches are those that no reference file has. In a scratch folder:
//     root -b -q trees.C+
// In entry i every list has i % 4 items, and the k-th number of every column is (i + k) % 100.

#include <ROOT/RVec.hxx>
#include <ROOT/TIOFeatures.hxx>
#include <TClonesArray.h>
#include <TFile.h>
#include <TNtupleD.h>
#include <TRef.h>
#include <TTree.h>
#include <array>
#include <set>
#include <vector>

enum Color { kFirst, kLast = 100 };

struct Base {
  short inherited;
};

struct Point {
  float x;
};

struct Hit : Base {
  Point at;
  bool good;
  double cov[2][3];
  Double32_t narrow;
  Double32_t scaled;  //[0,256,16]
  Float16_t half;
  std::vector<int> nested;
};

struct Record : Base {
  Int_t length;
  float *counted = nullptr;  //[length]
  std::array<unsigned, 2> pair;
  std::vector<Color> colors;
  std::vector<Double32_t> narrow;
  Color color;
};

struct Track : TObject {
  Long64_t id;
  ClassDefOverride(Track, 1)
};

#ifdef __ROOTCLING__
#pragma link C++ class Base+;
#pragma link C++ class Point+;
#pragma link C++ class Hit+;
#pragma link C++ class Record+;
#pragma link C++ class Track+;
#pragma link C++ class std::vector<Hit>+;
#pragma link C++ class std::vector<Color>+;
#endif

template <class T>
void Fill(T *values, int count, int first) {
  for (int k = 0; k < count; k++) values[k] = T((first + k) % 100);
}

template <class List>
void Refill(List &list, int i) {
  list.clear();
  for (int k = 0; k < i % 4; k++) list.insert(list.end(), typename List::value_type((i + k) % 100));
}

// Leaves its last baskets in the tree's record.
void Shapes(const char *name, bool hasOffsets) {
  TTree tree(name, "");
  ROOT::TIOFeatures features;
  if (!hasOffsets) features.Set(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap);
  tree.SetIOFeatures(features);
  tree.SetAutoFlush(0);

  UChar_t n;
  float grid[2][3], rows[3][2];
  Long_t wide;
  Float16_t halves[3];
  struct { int first, n, values[3]; } list;
  std::vector<bool> flags;
  ROOT::RVec<float> rvec;
  std::set<int> set;
  std::vector<Hit> hits;
  Record one, two;
  TClonesArray tracks("Track");
  float room[3];
  one.counted = two.counted = room;
  const int small = 200, split = 99;
  tree.Branch("n", &n, "n/b", small);
  tree.Branch("grid", grid, "grid[2][3]/F", small);
  tree.Branch("rows", rows, "rows[n][2]/F", small);
  tree.Branch("wide", &wide, "wide/G", small);
  tree.Branch("halves", halves, "halves[n]/f[0,0,10]", small);
  tree.Branch("list", &list, "first/I:size/I:values[size]/I", small);
  tree.Branch("flags", &flags, small);
  tree.Branch("rvec", &rvec, small);
  tree.Branch("set", &set, small);
  tree.Branch("hits", &hits, 2 * small, split);
  tree.Branch("one", &one, 2 * small, split);
  tree.Branch("two.", &two, 2 * small, split);
  tree.Branch("tracks", &tracks, 2 * small, split);

  for (int i = 0; i < 30; i++) {
    n = list.n = i % 4;
    wide = list.first = i;
    Fill(grid[0], 6, i), Fill(rows[0], 6, i), Fill(halves, 3, i), Fill(list.values, 3, i), Fill(room, 3, i);
    Refill(flags, i), Refill(rvec, i), Refill(set, i);
    for (Record *record : {&one, &two}) {
      record->inherited = record->color = Color(i);
      record->length = n;
      Fill(record->pair.data(), 2, i);
      Refill(record->colors, i), Refill(record->narrow, i);
    }
    hits.resize(n);
    tracks.Delete();
    for (int k = 0; k < n; k++) {
      Hit &hit = hits[k];
      hit.good = hit.inherited = hit.at.x = hit.narrow = hit.scaled = hit.half = i + k;
      Fill(hit.cov[0], 6, i + 6 * k);
      Track *track = new (tracks[k]) Track;
      track->id = i + k;
      TRef makesItsBitsLonger(track);
    }
    tree.Fill();
  }
  tree.AutoSave();
}

void Uneven() {
  TTree tree("uneven", "");
  int value;
  tree.Branch("whole", &value);
  tree.Branch("elsewhere", &value)->SetFile(new TFile("elsewhere.root", "RECREATE"));
  tree.GetDirectory()->cd();
  tree.SetAutoFlush(4);
  for (value = 0; value < 20; value++) {
    if (value == 8) tree.SetAutoFlush(5);
    if (value == 15) tree.Branch("late", &value);
    tree.Fill();
  }
  tree.Write();
}

void trees() {
  TFile file("trees.root", "RECREATE", "", 0);
  Shapes("offsets", true);
  Shapes("no_offsets", false);
  TNtupleD ntuple("ntuple", "", "a:b");
  for (int i = 0; i < 3; i++) ntuple.Fill(i, i);
  ntuple.Write();
  Uneven();
}

// Writes files that are too large to keep: one past 4 GB, and one for each codec whose baskets are
// chains of blocks. They need 5 GB. To compare their reading with uproot's:
//     root -b -q 'large.C("FOLDER")'
//     BEAMFENCE_ROOT_FILES=FOLDER cargo test -p beamfence-root --test reading uproot

#include <TFile.h>
#include <TTree.h>
#include <vector>

// Baskets and trees lie below 2 GB, between 2 and 4 GB, and beyond. Text fills the space between.
void Long(TString path, double gigabytes) {
  TFile file(path, "RECREATE", "", 0);
  TTree tree("Events", "");
  std::string padding(1 << 20, 'x');
  Long64_t entry = 0;
  std::vector<float> list;
  tree.Branch("padding", &padding);
  tree.Branch("entry", &entry);
  tree.Branch("list", &list);
  for (; file.GetEND() < gigabytes * (1 << 30); entry++) {
    list.assign(entry % 5, entry);
    tree.Fill();
    if (entry == 2500) {
      TDirectory::TContext inside(file.mkdir("between"));
      TTree early("early", "");
      early.Branch("entry", &entry);
      early.Fill();
      early.Write();
    }
  }
  tree.Write();
}

void Chained(TString path, int compression) {
  TFile file(path, "RECREATE", "", compression);
  TTree tree("Events", "");
  tree.SetAutoFlush(0);
  int n;
  double values[1000];
  tree.Branch("n", &n);
  tree.Branch("values", values, "values[n]/D", 40 << 20);
  for (int entry = 0; entry < 12000; entry++) {
    n = entry % 1000;
    for (int k = 0; k < n; k++) values[k] = entry + k % 7;
    tree.Fill();
  }
  tree.Write();
}

void large(TString folder) {
  Long(folder + "/long.root", 4.2);
  for (int compression : {101, 201, 401, 501}) {
    Chained(folder + Form("/chained-%d.root", compression), compression);
  }
}

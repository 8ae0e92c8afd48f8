// Each type throws `what` in the function that `where` names, and in an event only in the third.
#include <thread>

#include "beamfence.hpp"

namespace bf = beamfence;

struct Odd {};

struct Silent : std::exception {
  const char* what() const noexcept override { return ""; }
};

struct Fault {
  std::string where, what = "standard";
  void describe(bf::Parameters& p) {
    p.required("where", where, "");
    p.optional("what", what, "");
  }

  void in(std::string_view place, uint64_t event = 3) const {
    if (place != where || event != 3) return;
    if (what == "standard") throw std::out_of_range("out of luck");
    if (what == "text") throw "plain text";
    if (what == "string") throw std::string("bad \xff byte");
    if (what == "number") throw 42;
    if (what == "silent") throw Silent();
    throw Odd();
  }
};

template <class Base>
struct Hooked : Base {
  using Params = Fault;
  Hooked(const Fault& fault, bf::Setup&) : fault(fault) { fault.in("constructor"); }
  const Fault& fault;

 private:
  void begin_job(bf::Hook&) override { fault.in("begin_job"); }
  void begin_run(uint32_t, bf::Hook&) override { fault.in("begin_run"); }
  void begin_lumi(bf::LumiId, bf::Hook&) override { fault.in("begin_lumi"); }
  void end_lumi(bf::LumiId, bf::Hook&) override { fault.in("end_lumi"); }
  void end_run(uint32_t, bf::Hook&) override { fault.in("end_run"); }
  void end_job(bf::Hook&) override { fault.in("end_job"); }
};

struct Source : Hooked<bf::Source<int>> {
  using Hooked::Hooked;
  std::optional<bf::Record<int>> read() override {
    fault.in("read", ++count);
    if (count > 5) return {};
    return count;
  }
  void produce(const int& item, bf::Event&) override { fault.in("produce", item); }
  int count = 0;
};

struct Bomb {
  const Fault& fault;
  uint64_t event;
  ~Bomb() noexcept(false) { fault.in("destructor", event); }
};

struct Producer : Hooked<bf::Producer> {
  Producer(const Fault& fault, bf::Setup& setup)
      : Hooked(fault, setup), out(setup.produces("n")), bomb(setup.produces_as("bomb")) {}

  void produce(bf::Event& event) override {
    const uint64_t number = event.id().event;
    event.put(out, std::array{number});
    event.emplace(bomb, fault, number);
    fault.in("produce", number);
    if (number != 3) return;
    if (fault.where == "twice") event.make(out, 1);
    if (fault.where == "negative") event.make(out, -2);
    if (fault.where == "unset") event.get(bf::GetToken<int>());
    if (fault.where == "null") event.put(bomb, std::unique_ptr<Bomb>());
  }

  bf::PutToken<bf::Table<uint64_t>> out;
  bf::PutToken<Bomb> bomb;
};

struct Filter : Hooked<bf::Filter> {
  using Hooked::Hooked;
  bool filter(bf::Event& event) override { return fault.in("filter", event.id().event), true; }
};

struct Analyzer : Hooked<bf::Analyzer> {
  using Hooked::Hooked;
  void analyze(const bf::Event& event) override { fault.in("analyze", event.id().event); }
};

// It passes the even events.
struct Waiter : Hooked<bf::ExternalFilter> {
  using Hooked::Hooked;

  void acquire(bf::Acquire& event) override {
    std::thread([promise = event.promise(answer), fault = fault, number = event.id().event] {
      if (fault.where == "dropped" && number == 3) return;
      try {
        fault.in("promise", number);
      } catch (...) {
        promise.fail(std::current_exception());
      }
      promise.fulfil(std::make_unique<uint64_t>(number));
    }).detach();
    fault.in("acquire", event.id().event);
  }

  bool filter(bf::Event& event) override {
    fault.in("filter", event.id().event);
    if (*answer.take() != event.id().event) throw bf::Error("it got another event's answer");
    return event.id().event % 2 == 0;
  }

  bf::Pending<std::unique_ptr<uint64_t>> answer;
};

struct SerialWaiter : Waiter {
  static constexpr bool serial = true;
  using Waiter::Waiter;
};

struct Maker : bf::Conditions {
  using Params = Fault;
  Maker(const Fault& fault, bf::Setup& setup) : fault(fault), out(setup.produces()) { fault.in("constructor"); }

  bf::Interval interval(bf::LumiId at) const override {
    fault.in("interval", at.lumi);
    return fault.where == "elsewhere" && at.lumi == 3 ? bf::Interval::run(9) : bf::Interval{at, at};
  }

  void produce(bf::Condition& condition) const override {
    fault.in("produce", condition.at().lumi);
    if (fault.where != "nothing" || condition.at().lumi != 3) condition.put(out, 1);
  }

  const Fault& fault;
  bf::PutToken<int> out;
};

struct User : bf::Analyzer {
  explicit User(bf::Setup& setup) : src(setup.consumes("it")) {}
  void analyze(const bf::Event& event) override { event.get(src); }
  bf::GetToken<int> src;
};

// Logs each of its hooks.
struct Hooks : bf::Analyzer {
  void begin_job(bf::Hook& hook) override { bf::LogInfo() << "the job: on stream " << hook.stream_id().value(); }
  void begin_run(uint32_t run, bf::Hook&) override { bf::LogInfo() << "run " << run; }
  void begin_lumi(bf::LumiId at, bf::Hook&) override { bf::LogInfo() << "lumi " << at.run << ":" << at.lumi; }
  void analyze(const bf::Event& event) override {
    bf::LogDebug() << "quiet";
    bf::LogWarning() << "on stream " << event.stream_id() << "\n";
  }
  void end_lumi(bf::LumiId at, bf::Hook&) override { bf::LogInfo() << "end of lumi " << at.lumi; }
  void end_run(uint32_t run, bf::Hook&) override { bf::LogInfo() << "end of run " << run; }
  void end_job(bf::Hook&) override { bf::LogError() << "the job: ended"; }
};

BEAMFENCE_PLUGIN(registry) {
  registry.add<Source>("Source").add<Producer>("Producer").add<Filter>("Filter").add<Analyzer>("Analyzer");
  registry.add<Waiter>("Waiter").add<SerialWaiter>("SerialWaiter");
  registry.add<Maker>("Maker").add<User>("User").add<Hooks>("Hooks");
}

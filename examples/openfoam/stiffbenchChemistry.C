// Exported chemistry as an OpenFOAM chemistry solver. A case selects it with
//
//     system/controlDict:            libs ("/path/to/libstiffbenchChemistry.so");
//     constant/chemistryProperties:  chemistryType { solver stiffbench; }
//                                    stiffbenchCoeffs { relTol 0.03; }    // optional

#include "StandardChemistryModel.H"
#include "cpuTime.H"
#include "psiReactionThermo.H"
#include "rhoReactionThermo.H"
#include "thermoPhysicsTypes.H"

#include "sameMechanism.H"

namespace Foam
{

template<class ReactionThermo, class ThermoType>
class stiffbenchChemistry : public StandardChemistryModel<ReactionThermo, ThermoType>
{
    // Cells in one call. Their rows stay in the processor's cache.
    static constexpr label batch = 1024;

    const labelList columns_;
    const scalar relTol_;
    scalar seconds_ = 0;

    void react(const labelUList& cells, const scalarField& rho, const scalarField& deltaT)
    {
        const label count = cells.size();
        List<double> states(count*CHEMISTRY_SPECIES), pressures(count), steps(count);
        List<int> reasons(count);
        const scalarField& T = this->thermo().T();
        const scalarField& p = this->thermo().p();
        forAll(cells, row)
        {
            states[row*CHEMISTRY_SPECIES] = T[cells[row]];
            pressures[row] = p[cells[row]];
            steps[row] = deltaT[cells[row]];
        }
        forAll(columns_, i)
        {
            const scalarField& Y = this->Y_[i];
            forAll(cells, row)
            {
                states[row*CHEMISTRY_SPECIES + columns_[i]] = max(Y[cells[row]], scalar(0));
            }
        }

        chemistry_step_why
        (
            count, states.data(), pressures.data(), steps.data(), relTol_, 1, reasons.data()
        );

        forAll(cells, row)
        {
            if (reasons[row] < 0)
            {
                const label cell = cells[row];
                FatalErrorInFunction
                    << "The chemistry cannot be solved in cell " << cell << " at "
                    << this->mesh().C()[cell] << ", with T = " << T[cell] << ", p = " << p[cell]
                    << " and deltaT = " << deltaT[cell] << ". Check the flow there."
                    << exit(FatalError);
            }
        }
        forAll(columns_, i)
        {
            const scalarField& Y = this->Y_[i];
            scalarField& source = this->RR_[i];
            forAll(cells, row)
            {
                const label cell = cells[row];
                const scalar after = states[row*CHEMISTRY_SPECIES + columns_[i]];
                source[cell] = rho[cell]*(after - max(Y[cell], scalar(0)))/steps[row];
            }
        }
    }

public:

    explicit stiffbenchChemistry(ReactionThermo& thermo)
    :
        StandardChemistryModel<ReactionThermo, ThermoType>(thermo),
        columns_(stiffbench::columnsOf(thermo.composition().species())),
        relTol_
        (
            this->subOrEmptyDict("stiffbenchCoeffs").template getCheckOrDefault<scalar>
            (
                "relTol", 0.03, scalarMinMax(1e-13, 0.1)
            )
        )
    {
        stiffbench::requireSameRates(*this, thermo.composition().species(), columns_);
    }

    ~stiffbenchChemistry()
    {
        Info<< "stiffbench: the chemistry took " << seconds_ << " s" << endl;
    }

    // Like the base class, but all cells at once. It asks for no shorter step.
    scalar solve(const scalarField& deltaT) override
    {
        BasicChemistryModel<ReactionThermo>::correct();
        if (!this->chemistry_)
        {
            return GREAT;
        }
        const cpuTime clock;
        const tmp<volScalarField> rho(this->thermo().rho());
        const scalarField& T = this->thermo().T();
        DynamicList<label> hot(T.size());
        forAll(T, cell)
        {
            if (T[cell] <= this->Treact_)
            {
                for (auto& source : this->RR_) source[cell] = 0;
            }
            else
            {
                hot.append(cell);
            }
        }
        for (label first = 0; first < hot.size(); first += batch)
        {
            react(SubList<label>(hot, min(batch, hot.size() - first), first), rho(), deltaT);
        }
        seconds_ += clock.elapsedCpuTime();
        return GREAT;
    }

    scalar solve(const scalar deltaT) override
    {
        return min(solve(scalarField(this->mesh().nCells(), deltaT)), 2*deltaT);
    }

    // One cell's concentrations, which only the loops that are replaced above ask for.
    void solve(scalarField&, scalar&, scalar&, scalar&, scalar&) const override
    {
        NotImplemented;
    }
};


template<class ReactionThermo, class ThermoType>
struct stiffbenchEntry
{
    typename BasicChemistryModel<ReactionThermo>::template
    addthermoConstructorToTable<stiffbenchChemistry<ReactionThermo, ThermoType>> inTheTable
    {
        "stiffbench<standard<" + word(ReactionThermo::typeName_()) + ","
      + ThermoType::typeName() + ">>"
    };
};

// Perfect gases with NASA polynomials and Sutherland's transport, by enthalpy or internal energy.
static stiffbenchEntry<psiReactionThermo, gasHThermoPhysics> psiEnthalpy;
static stiffbenchEntry<rhoReactionThermo, gasHThermoPhysics> rhoEnthalpy;
static stiffbenchEntry<psiReactionThermo, gasEThermoPhysics> psiEnergy;
static stiffbenchEntry<rhoReactionThermo, gasEThermoPhysics> rhoEnergy;

}
